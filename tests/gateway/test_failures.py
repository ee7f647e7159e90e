"""Upstreams that are dead, slow, idle or killed, and a gateway that is."""

import json
import random
import subprocess
import sys
import time

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.defer import DeferredList
from twisted.internet.defer import ensureDeferred as started
from twisted.internet.task import deferLater
from twisted.logger import capturedLogs, formatEvent
from twisted.web.resource import Resource
from twisted.web.server import Site

from twisted_mcp import ProtocolError, Toolset
from twisted_mcp import client as clients
from twisted_mcp._gateway import extension
from twisted_mcp._gateway.connections import source
from twisted_mcp.client import Notice, ToolFailed
from twisted_mcp.gateway import Upstream
from twisted_mcp.testing import connect

from ..support.programs import freePort
from .odd import resultOf
from .support import (
    ERAS,
    ODD,
    OURS,
    everything,
    isRunning,
    kill,
    mounted,
    namesOf,
    overHTTP,
    saved,
    textOf,
    until,
)


@ensureDeferred
async def test_a_dead_or_slow_one_is_reported_and_the_rest_are_served(tmp_path, monkeypatch):
    monkeypatch.setattr(extension, "_PATIENCE", dict.fromkeys(extension._PATIENCE, 0.3))
    gate, trail = tmp_path / "gate", tmp_path / "trail"
    slow = ["sh", "-c", f'until [ -e {gate} ]; do sleep 0.05; done; exec "$@"', "sh", *ODD]
    dead = ["sh", "-c", f"echo >> {trail}; echo secret >&2; exit 3"]
    tools = Toolset()
    for name, target in {"dead": dead, "slow": slow, "gone": ["/no/such"], "good": ODD}.items():
        tools.mount(Upstream(name, target), name)
    with capturedLogs() as events:
        began = time.monotonic()
        async with connect(tools, clock=reactor) as client:
            await client.call("good_pid")
            assert {name.partition("_")[0] for name in await namesOf(client)} == {"good"}
            with pytest.raises(ProtocolError, match='"dead" is down') as raised:
                await client.call("dead_tool")
            assert "secret" not in str(raised.value)
            client.notices.clear()
            gate.touch()
            await until(lambda: Notice("tools") in client.notices)
            assert "slow_pid" in await namesOf(client)
            await deferLater(reactor, 1)
            await until(lambda: len(trail.read_text()) > 2)
    # Each attempt starts it once for each era, and the pause doubles from a tenth of a second.
    attempts = len(trail.read_text()) / 2
    assert 0.1 * 2 ** (attempts - 2) < time.monotonic() - began + 0.1
    log = "\n".join(map(formatEvent, events))
    assert log.count("dead cannot be reached") == 1 and "gone cannot be reached" in log


@ensureDeferred
async def test_a_crashed_one_is_restarted_and_its_call_is_not_sent_again(tmp_path):
    trail, heard = tmp_path / "trail", []
    async with connect(mounted(OURS), clock=reactor) as client:
        pid = await textOf(client, "up_pid")
        await client.subscribe(heard.append, uris="note://today")
        napping = client.call("up_nap", {"seconds": 60, "trail": str(trail)})
        await until(lambda: trail.exists() and trail.read_text())
        kill(pid)
        with pytest.raises(ToolFailed, match="may have done the work"):
            await napping
        assert "up_pid" in await namesOf(client)
        assert await textOf(client, "up_pid") != pid
        # Once for what may have been missed, and once for this.
        await until(lambda: heard)
        await client.call("up_touch")
        await until(lambda: len(heard) == 2)
    assert trail.read_text() == "ran\n"


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_a_url_that_comes_late_and_restarts_and_never_sees_the_caller_s_token(
    tmp_path, revision
):
    port, tokens, trace = freePort(), tmp_path / "tokens", tmp_path / "audit"
    tokens.write_text(f"{'g' * 32} gateway\n{'c' * 32} ann\n")
    entry = {
        "url": f"http://127.0.0.1:{port}/mcp",
        "headers": {"Authorization": f"Bearer {'g' * 32}"},
        "revision": revision,
    }
    (file := tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"up": entry}}))
    with overHTTP("--upstreams", file, "--token-file", tokens) as (_, url):
        async with await clients.connect(url, token="c" * 32) as client:
            assert await client.tools() == []
            for _ in range(2):
                flags = *OURS[2:], "--token-file", tokens, "--audit-log", trace
                with overHTTP(*flags, port=port):
                    # Sooner than the lists would be fetched again for their age.
                    await until(lambda: started(namesOf(client)).addCallback(isFresh), 20)
                    await client.call("up_grow")
                    await until(
                        lambda: started(namesOf(client)).addCallback(lambda it: "up_late" in it)
                    )
                with pytest.raises(ToolFailed, match="is down, and this was not sent"):
                    await client.call("up_pid")
    assert {json.loads(line)["caller"] for line in trace.read_text().splitlines()} == {"gateway"}


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_a_url_that_dies_during_a_call_is_not_said_to_have_missed_it(revision):
    with overHTTP(*OURS[2:]) as (process, url):
        async with connect(mounted(url, revision=revision), clock=reactor) as client:
            with pytest.raises(ToolFailed, match="may have done the work"):
                await client.call("up_hang", progress=lambda _: process.kill())


@pytest.mark.parametrize(
    "revision, call",
    [(ERAS[1], ["up_job"]), *((each, ["up_interview", {"topic": "tea"}]) for each in ERAS)],
)
@ensureDeferred
async def test_nor_is_one_that_dies_while_its_question_is_with_the_user(revision, call):
    def answer(question):
        process.kill()
        process.wait()
        return deferLater(reactor, 0.2, lambda: {"value": "any"})

    with overHTTP(*OURS[2:]) as (process, url):
        options = {"revision": revision, "answers": answer, "samples": []}
        async with connect(mounted(url), clock=reactor, **options) as client:
            with pytest.raises(ToolFailed, match="may have done the work"):
                await client.call(*call)


@ensureDeferred
async def test_nor_is_one_that_answers_400_and_is_gone_when_its_session_is_checked():
    class Leaving(Resource):
        isLeaf = True

        def render_POST(self, request):
            message = json.load(request.content)
            request.setHeader("content-type", "application/json")
            request.setHeader("mcp-session-id", "one")
            request.channel.persistent = False
            request.setHeader("connection", "close")
            outcome = {"result": resultOf(message["method"], message.get("params")) or {}}
            if message["method"] == "tools/call":
                port.stopListening()
                request.setResponseCode(400)
                outcome = {"error": {"code": -32000, "message": "half done"}}
            return json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **outcome}).encode()

    port = reactor.listenTCP(0, Site(Leaving()), interface="127.0.0.1")
    upstream = mounted(f"http://127.0.0.1:{port.getHost().port}/mcp", revision=ERAS[1])
    async with connect(upstream, clock=reactor, timeout=30) as client:
        with pytest.raises(ToolFailed, match="may have done the work"):
            await client.call("up_pid")


def isFresh(names):
    return "up_grow" in names and "up_late" not in names


@ensureDeferred
async def test_an_idle_child_exits_its_lists_stay_and_the_next_call_starts_it():
    async with connect(mounted([*OURS, "--idle-exit", "0.3"]), clock=reactor) as client:
        with capturedLogs() as events:
            pid = await textOf(client, "up_pid")
            client.notices.clear()
            await until(lambda: not isRunning(pid))
            assert "up_pid" in await namesOf(client)
            assert await textOf(client, "up_pid") != pid
        assert client.notices == [] and not [it for it in events if it["log_level"].name == "error"]


@pytest.mark.parametrize("how", ["terminate", "kill"])
@ensureDeferred
async def test_no_child_outlives_the_gateway_and_a_call_is_drained(tmp_path, how):
    file, trail = saved(tmp_path, odd=[*ODD, "stubborn"], ours=OURS), tmp_path / "trail"
    with overHTTP("--upstreams", file) as (process, url):
        async with await clients.connect(url) as client:
            pids = [
                json.loads(await textOf(client, "odd_pid"))[0],
                await textOf(client, "ours_pid"),
            ]
            seconds = 0.5 if how == "terminate" else 600
            napping = client.call("ours_nap", {"seconds": seconds, "trail": str(trail)})
            await until(trail.exists)
            getattr(process, how)()
            [(isAnswered, _)] = await DeferredList([napping], consumeErrors=True)
            assert isAnswered == (how == "terminate")
            await until(lambda: process.poll() is not None and not any(map(isRunning, pids)))


@ensureDeferred
async def test_a_soak_that_kills_upstreams_loses_no_answer_and_leaves_no_child(tmp_path):
    chance, pids, outcomes, isOver = random.Random(1), set(), [], False
    file = saved(tmp_path, a=OURS, b=ODD)

    async def work(client, name):
        while not isOver:
            try:
                text = (await client.call(name, timeout=60)).text
                pids.add(int(text) if name == "a_pid" else json.loads(text)[0])
                outcomes.append("result")
            except ToolFailed as failed:
                assert "the upstream" in str(failed)
                outcomes.append("error")

    with overHTTP("--upstreams", file, stdout=subprocess.DEVNULL) as (_, url):
        fronts = [
            await clients.connect(url, revision=each) for each in ("2026-07-28", "2025-11-25")
        ]
        workers = [started(work(it, name)) for it in fronts * 3 for name in ("a_pid", "b_pid")]
        for count in range(2, 8):
            await until(lambda count=count: len(pids) >= count)
            await deferLater(reactor, chance.random() / 5)
            kill(chance.choice([each for each in pids if isRunning(each)]))
        isOver = True
        for worker in workers:
            await worker
        for front in fronts:
            await front.close()
    assert {*outcomes} == {"result", "error"}
    await until(lambda: not any(map(isRunning, pids)))


@ensureDeferred
async def test_one_that_never_answers_is_said_to_be_starting_and_then_to_be_down(monkeypatch):
    monkeypatch.setattr(extension, "_PATIENCE", dict.fromkeys(extension._PATIENCE, 0))
    monkeypatch.setattr(extension, "CONNECT_SECONDS", 0.1)
    monkeypatch.setattr(source, "CONNECT_SECONDS", 1.5)
    silent = mounted([sys.executable, "-c", "import sys; sys.stdin.read()"])
    with capturedLogs() as events:
        async with connect(silent, clock=reactor) as client:
            with pytest.raises(ProtocolError, match='the upstream "up" is still starting'):
                await client.call("up_tool")
            [text] = await until(lambda: [it for it in map(formatEvent, events) if "reach" in it])
    assert text == "up cannot be reached: connecting to the server got no answer in 1.5 s"


@pytest.mark.parametrize("hasRival", [False, True])
@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_a_subscription_that_is_older_than_its_upstream_is_passed_on(
    monkeypatch, revision, hasRival
):
    async def lists(uri):
        return uri in [each["uri"] for each in await client.resources()]

    monkeypatch.setattr(extension, "_PATIENCE", dict.fromkeys(extension._PATIENCE, 0))
    port, heard = freePort(), []
    tools = mounted(f"http://127.0.0.1:{port}/mcp")
    tools.resource("own://note")(lambda: "")
    if hasRival:
        # Until then it is the only one with resources, and so the likeliest.
        tools.mount(Upstream("rival", everything()), "rival")
    async with connect(tools, clock=reactor, revision=revision) as client:
        if hasRival:
            await client.call("rival_echo", {"message": "up"})
        await client.subscribe(heard.append, uris="note://today")
        with overHTTP(*OURS[2:], port=port):
            await until(lambda: lists("note://today"))
            await client.call("up_touch")
            assert (await until(lambda: heard, 5))[0] == Notice("updated", "note://today")
