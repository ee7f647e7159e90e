"""A spent refresh token's successor is kept, however the save fails or the process stops."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.defer import Deferred, gatherResults
from twisted.logger import capturedLogs, formatEvent
from twisted.web.server import NOT_DONE_YET

from tests.support.programs import BIN, environment
from twisted_mcp import Server
from twisted_mcp._async.once import Once
from twisted_mcp._client.oauth.stores import MemoryTokenStore
from twisted_mcp._streams.watchdog import EXIT_SECONDS
from twisted_mcp.client import LoginFailed, TimedOut
from twisted_mcp.gateway import Upstream

from .conftest import World
from .mocks import pause, slowTimers, until
from .test_recovery import expire


class FlakyStore(MemoryTokenStore):
    """Raises from the methods in `broken`, as a database would, quoting what it was given."""

    broken = ()

    def load(self, key):
        if "load" in self.broken:
            raise RuntimeError("the database is away")
        return super().load(key)

    async def save(self, key, text):
        await pause(0)
        if "save" in self.broken:
            raise RuntimeError(f"cannot insert {text}")
        super().save(key, text)


def breakDuringRefresh(world, store, *methods):
    working = world.issuer.routes["/token"]

    def route(*request):
        store.broken, world.issuer.routes["/token"] = methods, working
        return working(*request)

    world.issuer.routes["/token"] = route


def refreshesOf(world):
    return [each["refresh_token"] for each in world.issuer.grants if "refresh_token" in each]


async def assertLoginIsKept(world, **options):
    expire(world)
    assert await world.call(**options) == "read"
    assert len(set(refreshesOf(world))) == len(refreshesOf(world))


@ensureDeferred
async def test_no_token_is_spent_while_the_store_cannot_be_written(world):
    await world.login(store=(store := FlakyStore()))
    store.broken, world.reactor.ahead = ["save"], 3590
    assert await world.call(store=store) == "read"
    expire(world)
    with pytest.raises(LoginFailed, match=r"cannot be used: it raised RuntimeError$"):
        await world.call(store=store)
    assert refreshesOf(world) == []
    store.broken = ()
    await assertLoginIsKept(world, store=store)


@ensureDeferred
async def test_a_folder_holds_room_for_the_successor_until_it_comes(world):
    def sizes():
        return sorted(each.stat().st_size for each in world.folder.glob("*.json*"))

    await world.login()
    expire(world)
    world.issuer.gate = Once()
    calling = Deferred.fromCoroutine(world.call())
    await until(lambda: refreshesOf(world))
    record, room = sizes()
    assert room > record + 10_000
    world.issuer.gate.fire(None)
    await calling
    assert len(sizes()) == 1


@pytest.mark.parametrize("method", ["save", "load"])
@ensureDeferred
async def test_tokens_that_cannot_be_saved_are_used_and_saved_later(world, method):
    await world.login(store=(store := FlakyStore()))
    expire(world)
    breakDuringRefresh(world, store, method)
    with capturedLogs() as events:
        client = await world.connect(world.oauth(store=store))
    assert (await client.call("read")).text == "read"
    logged = "\n".join(map(formatEvent, events))
    assert "will be saved" in logged and "refresh-" not in logged
    # So another process cannot send the spent token.
    assert store.tryLock(world.server.url) is None
    store.broken = ()
    await client.close()
    assert next(iter(world.issuer.refresh)) in store.load(world.server.url)
    await assertLoginIsKept(world, store=store)


@ensureDeferred
async def test_unsaved_tokens_serve_every_client_of_the_process_and_outlast_them(world):
    await world.login(store=(store := FlakyStore()))
    clock = slowTimers(world)
    clients = [await world.connect(world.oauth(store=store)) for _ in range(3)]
    expire(world)
    breakDuringRefresh(world, store, "save")
    replies = await gatherResults([each.call("read") for each in clients])
    assert [each.text for each in replies] == ["read"] * 3
    assert await world.call(store=store) == "read"
    closing = gatherResults([each.close() for each in clients])
    await until(lambda: clock.advance(1) or closing.called)
    store.broken = ()
    await assertLoginIsKept(world, store=store)


@ensureDeferred
async def test_a_reply_is_awaited_long_after_everyone_has_given_up(world):
    await world.login()
    clock = slowTimers(world)
    client = await world.connect(world.oauth())
    expire(world)
    world.issuer.gate = Once()
    calling = client.call("read", timeout=40)
    await until(lambda: refreshesOf(world))
    clock.advance(40)
    with pytest.raises(TimedOut):
        await calling
    closing = client.close()
    await pause(0.05)
    clock.advance(75)
    assert not closing.called
    world.issuer.gate.fire(None)
    await closing
    await assertLoginIsKept(world)


@ensureDeferred
async def test_an_issuer_that_never_answers_holds_nothing_for_ever(world):
    await world.login()
    clock = slowTimers(world)
    client = await world.connect(world.oauth())
    working, world.issuer.routes["/token"] = world.issuer.routes["/token"], lambda *_: Deferred()
    world.reactor.ahead, heard = 3590, len(world.issuer.heard)
    calling = client.call("read")
    await until(lambda: len(world.issuer.heard) > heard)
    clock.advance(30)
    assert (await calling).text == "read"
    closing = client.close()
    clock.advance(90)
    await closing
    world.issuer.routes["/token"] = working
    await assertLoginIsKept(world)


def without(tokens, name):
    return {key: value for key, value in tokens.items() if key != name}


ODD_REPLIES = {
    "no access token": lambda it: (200, json.dumps(without(it, "access_token"))),
    "a broken access token": lambda it: (200, json.dumps(it | {"access_token": "a b"})),
    "bound to no key": lambda it: (200, json.dumps(it | {"token_type": "DPoP"})),
    "an error too": lambda it: (200, json.dumps(it | {"error": "invalid_grant"})),
    "a failing status": lambda it: (500, json.dumps(it)),
    "wrapped": lambda it: (200, json.dumps({"data": it}).replace("-", "\\u002d")),
    "a form": lambda it: (200, urlencode(it)),
    "text after it": lambda it: (200, json.dumps(it) + "<br>Warning"),
    "too long": lambda it: (200, json.dumps(it | {"id_token": "x" * 2**20})),
    "cut short": lambda it: (None, json.dumps(it)[:-9]),
}


@pytest.mark.parametrize("kind", ODD_REPLIES)
@ensureDeferred
async def test_the_successor_in_an_odd_reply_is_kept(world, kind):
    def render(request):
        def respond(answer):
            status, text = ODD_REPLIES[kind](answer[1])
            request.setResponseCode(status or 200)
            request.write(text.encode())
            request.finish() if status else request.loseConnection()

        del world.issuer.render
        answering = world.issuer.routes["/token"](request, request.content.read().decode())
        Deferred.fromCoroutine(answering).addCallback(respond)
        return NOT_DONE_YET

    await world.login()
    world.reactor.ahead, world.issuer.render = 3590, render
    assert await world.call() == "read"
    assert len(refreshesOf(world)) == 1
    await assertLoginIsKept(world)


@ensureDeferred
async def test_an_error_that_repeats_the_request_replaces_no_token(world):
    await world.login()
    working = world.issuer.routes["/token"]
    world.issuer.routes["/token"] = lambda *_: (500, {"sent": {"refresh_token": "***"}})
    world.reactor.ahead = 3590
    assert await world.call() == "read"
    world.issuer.routes["/token"] = working
    await assertLoginIsKept(world)


@ensureDeferred
async def test_a_server_that_closes_waits_for_its_upstreams_refresh(world):
    await world.login()
    world.issuer.access.clear()
    world.issuer.gate = Once()
    server = Server(Upstream("wiki", world.server.url, oauth=world.oauth()))
    server.startService()
    await until(lambda: refreshesOf(world))
    closing = server.stopService()
    # Longer than an upstream has to end.
    await pause(2.2)
    assert not closing.called
    world.issuer.gate.fire(None)
    await closing
    await assertLoginIsKept(world)


PROGRAM = """
import sys
from twisted.internet import reactor
from twisted_mcp.client import OAuth, connect
connect(sys.argv[1], oauth=OAuth()).addErrback(lambda _: None)
reactor.run()
"""
OPENING = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}
OPENING["params"] = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "a"},
}


@pytest.mark.skipif(os.name == "nt", reason="it sends signals")
@ensureDeferred
async def test_no_way_of_ending_a_process_loses_a_refresh(tmp_path):
    command, bridge = [BIN / "twisted-mcp", "call", "read"], [BIN / "twisted-mcp", "bridge"]
    endings = [
        (command, signal.SIGINT, 130),
        (command, signal.SIGHUP, -signal.SIGHUP),
        ([sys.executable, "-c", PROGRAM], signal.SIGTERM, 0),
        (bridge, signal.SIGTERM, 0),
        (bridge, None, 0),
    ]
    with ExitStack() as stack:
        started = []
        for index, (words, number, status) in enumerate(endings):
            stack.callback((world := World(tmp_path / str(index))).close)
            await world.login()
            world.issuer.access.clear()
            world.issuer.gate = Once()
            process = subprocess.Popen(
                [*words, world.server.url],
                env=environment(TWISTED_MCP_LOGINS=str(world.folder)),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stdin.write(json.dumps(OPENING).encode() + b"\n")
            process.stdin.flush()
            started.append((world, process, number, status))
        for world, process, number, _ in started:
            await until(lambda world=world: refreshesOf(world))
            process.stdin.close() if number is None else process.send_signal(number)
        # Or the watchdog would not have had its say.
        await pause(EXIT_SECONDS + 0.5)
        for world, process, _, status in started:
            assert process.poll() is None
            world.issuer.gate.fire(None)
            await until(lambda process=process: process.poll() is not None)
            assert process.returncode == status
            await assertLoginIsKept(world)
