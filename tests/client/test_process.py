"""Servers that the client starts."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.defer import DeferredList, gatherResults

from tests.support.programs import ROOT, environment, waitFor
from twisted_mcp._client.stream import child
from twisted_mcp.client import Disconnected, TimedOut, spawn

from .waits import LONG, expire, until

SERVER = [sys.executable, str(Path(__file__).with_name("toolset.py"))]
OLD = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "server/discover":
        {onProbe}
    elif request["method"] == "initialize":
        result = dict(protocolVersion="2024-11-05", capabilities=dict(), serverInfo=dict(name="o"))
        print(json.dumps(dict(jsonrpc="2.0", id=request["id"], result=result)), flush=True)
"""


def afterShell(script):
    return ["sh", "-c", f'{script}\nexec "$@"', "sh", *SERVER]


def isRunning(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(child, "GRACE_SECONDS", 0.2)


@ensureDeferred
async def test_the_environment_is_merged_over_a_safe_base(monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", "x")
    async with await spawn(SERVER, env={"A": "1"}, cwd=tmp_path) as client:
        seen = (await client.call("environment")).value
    assert (seen["env"]["A"], seen["env"]["PATH"]) == ("1", os.environ["PATH"])
    assert "SECRET" not in seen["env"]
    assert seen["cwd"] == str(tmp_path)
    assert not isRunning(seen["pid"])


@ensureDeferred
async def test_an_exit_fails_calls_with_its_status_though_a_grandchild_holds_the_pipes(impatient):
    async with await spawn(afterShell("sleep 99 &")) as client:
        waiting = client.call("wait")
        with pytest.raises(Disconnected, match=r"(?s)status 3.*out of cheese") as raised:
            await client.call("die")
        with pytest.raises(Disconnected):
            await waiting
    assert raised.value.status == 3


@ensureDeferred
async def test_much_on_stderr_and_a_banner_do_no_harm():
    written = []
    command = afterShell("echo HTTP/1.1 200 OK; head -c 1048576 /dev/zero >&2")
    async with await spawn(command, stderr=written.append) as client:
        assert await client.call("add", {"a": 1, "b": 2}, returns=int) == 3
    assert "".join(written).count("\0") == 2**20


@ensureDeferred
async def test_large_messages_both_ways_do_not_deadlock():
    async with await spawn(SERVER) as client:
        calls = [client.call("echo", {"text": "é" * 2**20}, returns=str) for _ in range(12)]
        assert {len(text) for text in await gatherResults(calls)} == {2**20}


@ensureDeferred
async def test_a_burst_reaches_the_server_before_the_reactor_turns_and_survives_its_death():
    async with await spawn(SERVER) as client:
        pid = (await client.call("environment")).value["pid"]

        def burst():
            return [client.call("echo", {"text": "x" * 1000}) for _ in range(100)]

        calls = [client.call("die"), *burst()]
        assert waitFor(lambda: not isRunning(pid))
        outcomes = await DeferredList(calls + burst(), consumeErrors=True)
    assert {(failure.type, failure.value.status) for _, failure in outcomes} == {(Disconnected, 3)}


@ensureDeferred
async def test_closing_ends_the_whole_group_even_if_it_ignores_sigterm(impatient):
    written = []
    command = afterShell("(trap '' TERM; exec sleep 99) & echo $! >&2")
    client = await spawn(command, stderr=written.append)
    await until(lambda: written)
    pid = int("".join(written).split()[0])
    assert isRunning(pid)
    await client.close()
    assert waitFor(lambda: not isRunning(pid))


def test_a_child_that_ignores_its_input_ends_with_a_client_that_is_killed():
    source = (
        "import os; from twisted.internet import reactor; from twisted_mcp.client import spawn\n"
        "def told(pid): print(pid, flush=True); os.kill(os.getpid(), 9)\n"
        "spawn(['sh', '-c', 'echo $$ >&2; exec sleep 99'], stderr=told); reactor.run()"
    )
    said = subprocess.run([sys.executable, "-c", source], capture_output=True, env=environment())
    assert waitFor(lambda: not isRunning(int(said.stdout)))


@ensureDeferred
async def test_a_server_that_never_speaks_is_ended_with_its_group(impatient):
    written = []
    spawning = spawn("sh -c 'sleep 99 & echo $! >&2; wait'", timeout=LONG, stderr=written.append)
    await until(lambda: written)
    expire()
    with pytest.raises(TimedOut):
        await spawning
    assert waitFor(lambda: not isRunning(int("".join(written))))


@ensureDeferred
async def test_a_server_that_only_closes_its_output_is_lost(impatient):
    with pytest.raises(Disconnected, match="closed its output"):
        await spawn("sh -c 'exec sleep 99 >&-'", revision="2026-07-28")


@pytest.mark.parametrize("onProbe", ["sys.exit(1)", "pass"])
@ensureDeferred
async def test_an_old_server_may_exit_or_stay_silent_on_the_probe(onProbe):
    command = [sys.executable, "-c", OLD.format(onProbe=onProbe)]
    async with await spawn(command, probeTimeout=0.3) as client:
        assert client.revision == "2024-11-05"


@ensureDeferred
async def test_failures_to_start_are_explained():
    with pytest.raises(Disconnected, match=r"cannot start .no-such-program.*PATH"):
        await spawn("no-such-program --flag")
    with pytest.raises(Disconnected, match="check cwd"):
        await spawn(SERVER, cwd="/nonexistent")
    with pytest.raises(Disconnected, match=r"(?s)status 1.*\\u001b\[31mbroken"):
        await spawn([sys.executable, "-c", r"raise SystemExit('\x1b[31mbroken')"])


@ensureDeferred
async def test_clients_close_in_any_order_and_twice_and_leave_no_descriptors():
    before = len(os.listdir("/proc/self/fd"))
    first, second = await gatherResults([spawn(SERVER), spawn(SERVER)])
    await gatherResults([first.close(), first.close()])
    assert await second.call("echo", {"text": "a"}, returns=str) == "a"
    await second.close()
    await first.close()
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_forgotten_server_ends_with_the_reactor_and_no_web_code_is_imported():
    program = """
import sys
from twisted_mcp.client import spawn
assert not {"twisted.internet.reactor", "twisted.web", "OpenSSL"} & set(sys.modules)
from twisted.internet.task import react
import twisted.internet.reactor
before = set(sys.modules)
async def main(reactor):
    await spawn(sys.argv[1:], stderr=lambda text: print(text, end=""))
    assert not [m for m in set(sys.modules) - before if "ssl" in m.lower() or ".web" in m]
react(main)
"""
    command = [sys.executable, "-c", program, *afterShell("sleep 99 & echo $! >&2")]
    ran = subprocess.run(command, capture_output=True, env=environment(), cwd=ROOT, timeout=60)
    assert ran.returncode == 0, ran.stderr
    assert waitFor(lambda: not isRunning(int(ran.stdout.split()[0])))


@ensureDeferred
async def test_with_no_thread_to_spare_nothing_is_left_and_the_reason_is_true(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(Disconnected, match="no thread can be started"):
        await spawn(["sleep", "600"])
    [process] = started
    assert process.returncode == -9
    assert process.stdin.closed and process.stdout.closed and process.stderr.closed
