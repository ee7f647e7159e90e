"""What an upstream says for a call that is over does not reach another caller."""

import shutil
import signal

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from twisted_mcp import Server
from twisted_mcp.client import ToolFailed
from twisted_mcp.client import connect as connectTo
from twisted_mcp.testing import connect

from ..client.waits import LONG, expire
from ..support.programs import freePort, peer, running
from .support import (
    HERE,
    begun,
    cancel,
    mounted,
    overHTTP,
    saved,
    textOf,
    until,
)


@pytest.fixture
def command(tmp_path):
    # Node looks for packages beside the script.
    (tmp_path / "node_modules").symlink_to(peer("js/node_modules"))
    return [peer("node/bin/node"), str(shutil.copy(HERE / "official.mjs", tmp_path))]


def asking(server, name, **options):
    """A client that answers with its name, and the list of what it has been asked."""

    def answer(question):
        asked.append(question.message)
        return {"value": name}

    asked = []
    return connect(server, caller=name, answers=answer, **options), asked


@ensureDeferred
async def test_with_no_token_a_user_s_own_cancellation_does_not_stop_her_questions(
    command, tmp_path
):
    with overHTTP("--upstreams", saved(tmp_path, up=command)) as (_, url):
        client = await connectTo(url, elicit=lambda question: {"value": "ann"})
        cancel(*await begun(client, "up_outlast", count=9))
        await deferLater(reactor, 0.5)
        assert await textOf(client, "up_ask", text="Who?") == "ann"
        await client.close()


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("end", ["cancelled", "timed out"])
@ensureDeferred
async def test_a_tool_that_goes_on_regardless_asks_and_logs_to_nobody_else(
    command, tmp_path, end, shared
):
    tools = mounted(command, shared=shared, timeout=LONG if end == "timed out" else None)
    server = Server(tools, reactor=reactor)
    (ann, _), (bob, asked) = asking(server, "ann"), asking(server, "bob")
    await bob.call("up_outlast", {"count": 0})
    [working] = await begun(ann, "up_ask", text="Ann's?", gate=str(tmp_path / "gate"))
    if end == "cancelled":
        cancel(working)
    else:
        expire()
        with pytest.raises(ToolFailed, match="timed out"):
            await working
    [waiting] = await begun(bob, "up_outlast", count=2)
    (tmp_path / "gate").touch()
    await ann.call("up_outlast", {"count": 1})
    await bob.call("up_outlast", {"count": 0})
    assert (asked, bob.logs) == ([], [])
    cancel(waiting)
    await server.close()


@pytest.mark.parametrize("shared", [False, True])
@ensureDeferred
async def test_a_stateless_one_that_logs_for_a_cancelled_call_logs_to_nobody_else(tmp_path, shared):
    upstream = mounted([peer("mcp2/bin/python"), str(HERE / "official2.py")], shared=shared)
    server = Server(upstream, reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob")
    cancel(*await begun(ann, "up_tell", text="Ann's", gate=str(tmp_path / "first")))
    [waiting] = await begun(bob, "up_tell", text="Bob's", gate=str(tmp_path / "first.told"))
    (tmp_path / "first").touch()
    await waiting
    assert [each.data for each in bob.logs] == ([] if shared else ["Bob's"])
    await server.close()


@ensureDeferred
async def test_a_call_whose_response_has_been_cut_off_may_have_run(command, tmp_path):
    with running([*command, str(port := freePort())], port) as upstream:
        async with connect(mounted(f"http://127.0.0.1:{port}/mcp"), clock=reactor) as client:
            await client.call("up_tell", {"text": "It has started"})
            await client.tools()
            [working] = await begun(client, "up_ask", text="Who?", gate=str(tmp_path / "gate"))
            upstream.send_signal(signal.SIGUSR2)
            with pytest.raises(ToolFailed, match="may have done the work"):
                await working


@ensureDeferred
async def test_a_restart_ends_the_old_session_s_calls_and_its_answers_go_nowhere(command):
    port, held = freePort(), []
    tools = mounted(f"http://127.0.0.1:{port}/mcp")
    with running([*command, str(port)], port) as upstream:
        client = connect(
            tools, clock=reactor, answers=lambda _: held.append(Deferred()) or held[-1]
        )
        first = client.call("up_ask", {"text": "First?"})
        await until(lambda: held)
        upstream.kill()
        upstream.wait()
        await deferLater(reactor, 0.3)
    with running([*command, str(port)], port):
        await client.call("up_tell", {"text": "It is back"})
        second = client.call("up_ask", {"text": "Second?"})
        await until(lambda: len(held) == 2, 5)
        held[0].callback({"value": "first"})
        with pytest.raises(ToolFailed, match="may have done the work"):
            await first
        await deferLater(reactor, 0.1)
        held[1].callback({"value": "second"})
        assert (await second).text == "second"
        await client.close()
