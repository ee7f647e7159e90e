"""What an upstream says for a call that is over does not reach another caller."""

import shutil
import signal

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock, deferLater

from twisted_mcp import ProtocolError, Server
from twisted_mcp._gateway import connection, strays
from twisted_mcp.client import ToolFailed
from twisted_mcp.client import connect as connectTo
from twisted_mcp.testing import connect

from ..support.programs import freePort, peer, running
from .support import (
    ERAS,
    HERE,
    begun,
    cancel,
    mounted,
    official,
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


@pytest.fixture(params=["stdio", "HTTP"])
def target(request, command):
    if request.param == "stdio":
        yield command
    else:
        with running([*command, str(port := freePort())], port):
            yield f"http://127.0.0.1:{port}/mcp"


def asking(server, name, **options):
    """A client that answers with its name, and the list of what it has been asked."""

    def answer(question):
        asked.append(question.message)
        return {"value": name}

    asked = []
    return connect(server, caller=name, answers=answer, **options), asked


@pytest.mark.parametrize("end", ["cancelled", "timed out"])
@ensureDeferred
async def test_a_tool_that_goes_on_regardless_asks_and_logs_to_nobody(target, tmp_path, end):
    server = Server(mounted(target, timeout=3 if end == "timed out" else None), reactor=reactor)
    (ann, _), (bob, asked) = asking(server, "ann"), asking(server, "bob")
    [working] = await begun(ann, "up_ask", text="Ann's?", gate=str(tmp_path / "gate"))
    if end == "cancelled":
        cancel(working)
    else:
        with pytest.raises(ToolFailed, match="timed out"):
            await working
    [waiting] = await begun(bob, "up_outlast", count=1)
    (tmp_path / "gate").touch()
    assert ((await waiting).text, asked, bob.logs) == ("outlasted", [], [])
    assert await textOf(ann, "up_ask", text="Again?") == "ann"
    await server.close()


@ensureDeferred
async def test_so_does_one_whose_response_has_been_cut_off(command, tmp_path):
    with running([*command, str(port := freePort())], port) as upstream:
        server = Server(mounted(f"http://127.0.0.1:{port}/mcp"), reactor=reactor)
        (ann, _), (bob, asked) = asking(server, "ann"), asking(server, "bob")
        await ann.call("up_tell", {"text": "It has started"})
        [working] = await begun(ann, "up_ask", text="Ann's?", gate=str(tmp_path / "gate"))
        upstream.send_signal(signal.SIGUSR2)
        with pytest.raises(ToolFailed, match="may have done the work"):
            await working
        [waiting] = await begun(bob, "up_outlast", count=1)
        (tmp_path / "gate").touch()
        assert ((await waiting).text, asked) == ("outlasted", [])
        await server.close()


@ensureDeferred
async def test_one_that_is_cancelled_at_its_question_and_keeps_asking_is_waited_out(
    target, monkeypatch
):
    monkeypatch.setattr(strays, "REFUSED_SECONDS", 1)
    server, seen = Server(mounted(target), reactor=reactor), []
    # Only in this era is the gateway told that a client has left a question.
    options = {"revision": ERAS[1], "answers": lambda it: seen.append(it) or Deferred()}
    ann, (bob, asked) = connect(server, caller="ann", **options), asking(server, "bob")
    called = ann.call("up_ask", {"text": "Ann's?", "tries": 20})
    await until(lambda: seen)
    cancel(called)
    await bob.call("up_outlast", {"count": 1})
    assert (await textOf(bob, "up_ask", text="Bob's?"), asked) == ("bob", ["Bob's?"])
    await server.close()


@ensureDeferred
async def test_others_are_told_before_they_run_a_tool_that_could_not_ask(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(connection, "TURN_SECONDS", 0.1)
    monkeypatch.setattr(strays, "SECONDS", 0)
    server = Server(mounted(command), reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob")
    assert await textOf(ann, "up_ask", text="First?") == "ann"
    cancel(*await begun(ann, "up_ask", text="Second?", gate=str(tmp_path / "never")))
    assert await textOf(bob, "up_tell", text="read past it") == "told"
    with pytest.raises(ProtocolError, match='"shared": false'):
        await bob.call("up_ask", {"text": "Bob's?"})
    await server.close()


@ensureDeferred
async def test_an_upstream_that_answers_a_cancelled_call_keeps_nobody_waiting():
    server = Server(mounted(official()), reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob", samples=["Hello"])
    cancel(*await begun(ann, "up_hang"))
    await until(lambda: Deferred.fromCoroutine(textOf(bob, "up_history")))
    assert await textOf(bob, "up_interview", topic="tea") == "Hello"
    await server.close()


@ensureDeferred
async def test_a_stateless_one_that_logs_for_a_cancelled_call_logs_to_nobody(tmp_path):
    upstream = mounted([peer("mcp2/bin/python"), str(HERE / "official2.py")])
    server = Server(upstream, reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob")
    cancel(*await begun(ann, "up_tell", text="Ann's", gate=str(tmp_path / "first")))
    [waiting] = await begun(bob, "up_tell", text="Bob's", gate=str(tmp_path / "first.told"))
    (tmp_path / "first").touch()
    await waiting
    assert "Ann's" not in [each.data for each in bob.logs]
    await server.close()


@ensureDeferred
async def test_a_call_that_only_carried_a_question_counts_for_the_full_time(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(strays, "REFUSED_SECONDS", 0)
    server, seen = Server(mounted(command), reactor=reactor), []
    options = {"revision": ERAS[1], "answers": lambda it: seen.append(it) or Deferred()}
    ann, (bob, asked) = connect(server, caller="ann", **options), asking(server, "bob")
    [first] = await begun(ann, "up_ask", text="First?", gate=str(tmp_path / "first"))
    [second] = await begun(ann, "up_ask", text="Second?", gate=str(tmp_path / "second"))
    (tmp_path / "first").touch()
    await until(lambda: seen)
    cancel(second)
    with pytest.raises(ToolFailed, match="has ended"):
        await first
    [waiting] = await begun(bob, "up_outlast", count=2)
    (tmp_path / "second").touch()
    assert ((await waiting).text, asked) == ("outlasted", [])
    await server.close()


@ensureDeferred
async def test_its_question_does_not_put_another_caller_s_tool_under_suspicion(command, tmp_path):
    server = Server(mounted(command), reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob")
    await ann.call("up_ask", {"text": "First?"})
    cancel(*await begun(ann, "up_ask", text="Second?", gate=str(tmp_path / "gate")))
    [waiting] = await begun(bob, "up_outlast", count=2)
    (tmp_path / "gate").touch()
    await waiting
    assert await textOf(bob, "up_outlast", count=2) == "outlasted"
    await server.close()


@ensureDeferred
async def test_a_restart_ends_the_old_session_s_calls_and_its_answers_go_nowhere(command):
    port, held = freePort(), []
    server = Server(mounted(f"http://127.0.0.1:{port}/mcp"), reactor=reactor)
    with running([*command, str(port)], port) as upstream:
        ann = connect(server, caller="ann", answers=lambda _: held.append(Deferred()) or held[0])
        bob = connect(server, caller="bob", answers=lambda _: held.append(Deferred()) or held[1])
        first = ann.call("up_ask", {"text": "Ann's?"})
        await until(lambda: held)
        upstream.kill()
        await deferLater(reactor, 0.3)
    with running([*command, str(port)], port):
        await bob.call("up_tell", {"text": "It is back"})
        second = bob.call("up_ask", {"text": "Bob's?"})
        await until(lambda: len(held) == 2, 5)
        held[0].callback({"value": "ann"})
        with pytest.raises(ToolFailed, match="may have done the work"):
            await first
        await deferLater(reactor, 0.1)
        held[1].callback({"value": "bob"})
        assert (await second).text == "bob"
        await server.close()


@ensureDeferred
async def test_a_log_message_that_comes_just_after_its_result_reaches_its_caller(
    target, monkeypatch
):
    monkeypatch.setattr(connection, "_LAST_LOG_SECONDS", 0.3)
    async with connect(mounted(target), clock=reactor) as client:
        await client.call("up_tell", {"text": "first"})
        await deferLater(reactor, 0.3)
        await client.call("up_tell", {"text": "second"})
        assert [each.data for each in client.logs][-1:] == ["second"]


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


@ensureDeferred
async def test_a_log_message_that_is_overtaken_by_its_call_s_result_goes_to_nobody(target):
    server = Server(mounted(target), reactor=reactor)
    (ann, _), (bob, _) = asking(server, "ann"), asking(server, "bob")
    [waiting] = await begun(bob, "up_outlast", count=1)
    await ann.call("up_tell", {"text": "Ann" * 1_000_000})
    await deferLater(reactor, 0.5)
    assert len(bob.logs) == 0
    cancel(waiting)
    await server.close()


def test_each_counts_for_its_time_even_if_there_was_no_room_to_keep_it(monkeypatch):
    monkeypatch.setattr(strays, "MAX_STRAYS", 2)
    clock = Clock()
    kept = strays.Strays(clock.seconds, {"asker"})
    for id, (client, name) in enumerate([("bob", "plain"), ("bob", "plain"), ("ann", "asker")]):
        kept.add(id, client, name, wasRefused=False)
    clock.advance(strays.SECONDS)
    assert (kept.areAllOf("bob"), kept.areAllOf("ann")) == (False, True)
    clock.advance(strays.ASKER_SECONDS)
    kept.add(3, "bob", "plain", wasRefused=False)
    assert (kept.areAllOf("bob"), kept.areAllOf("ann")) == (True, False)
    clock.advance(strays.SECONDS)
    assert kept.areAllOf("ann")


def test_a_client_s_own_results_do_not_hide_another_s_or_prolong_it():
    clock = Clock()
    kept = strays.Strays(clock.seconds, ())
    kept.noteAnswered("ann")
    for isInDoubt in (True, True, False):
        kept.noteAnswered("bob")
        assert kept.hasOvertakenBesides("bob") == isInDoubt
        assert kept.hasOvertakenBesides("ann")
        clock.advance(strays.OVERTAKING_SECONDS / 2)
