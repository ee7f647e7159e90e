"""The programs, in a process that takes itself to be on macOS."""

import json
import resource
import socket
import subprocess
from contextlib import ExitStack
from textwrap import dedent

import pytest

from tests.streams.host import PATIENCE, PYTHON, TWIST, clientOn, textsIn
from tests.support.programs import BIN, ROOT, TWISTD, environment, freePort, running
from tests.support.wire import callLine

SERVE = [BIN / "twisted-mcp", "serve"]
ON_MACOS = environment(PYTHONPATH=str(ROOT / "tests/support/macos"))
TOOLSET = """
    import resource
    from twisted_mcp import Toolset
    {}
    tools = Toolset()

    @tools.tool({})
    async def where() -> str:
        from twisted.internet import reactor
        loop = getattr(reactor, "_asyncioEventloop", None)
        waiter = type(loop._selector if loop else reactor).__name__
        return f"{{waiter}} {{resource.getrlimit(resource.RLIMIT_NOFILE)[0]}}"
"""
PLAIN = "from twisted.internet import reactor", ""
ASYNCIO = "", "asyncio=True"


def flagsFor(folder, kind):
    (folder / "shop.py").write_text(dedent(TOOLSET.format(*kind)))
    return ["--toolset", folder / "shop.py"]


@pytest.mark.parametrize(
    ("command", "kind", "waiter"),
    [
        (SERVE, PLAIN, "KQueueReactor"),
        ([TWISTD, "-n", "--pidfile=", "mcp"], PLAIN, "KQueueReactor"),
        ([TWIST, "mcp"], PLAIN, "KQueueReactor"),
        (SERVE, ASYNCIO, "KqueueSelector"),
    ],
)
def test_a_listener_has_kqueue_and_as_many_files_as_are_allowed(tmp_path, command, kind, waiter):
    port = freePort()
    command = [*command, *flagsFor(tmp_path, kind), "--listen", f"tcp:{port}"]
    with running(command, port, env=ON_MACOS), socket.create_connection(("127.0.0.1", port)) as it:
        allowed = min(10240, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        assert clientOn(it).call("where") == f"{waiter} {allowed}"


@pytest.mark.parametrize(
    ("flags", "kind", "waiter"),
    [
        ([], PLAIN, "SelectReactor"),
        ([], ASYNCIO, "SelectSelector"),
        (["--reactor", "asyncio"], PLAIN, "SelectSelector"),
    ],
)
def test_stdio_reads_a_file_to_its_end(tmp_path, flags, kind, waiter):
    (tmp_path / "input").write_bytes(callLine(1, "where"))
    command = [*SERVE, *flags, *flagsFor(tmp_path, kind)]
    with open(tmp_path / "input") as input:
        output = subprocess.check_output(command, stdin=input, env=ON_MACOS, timeout=PATIENCE)
    assert textsIn(output) == {1: f"{waiter} 1024"}


def test_a_full_select_reactor_says_so_and_serves_those_that_it_has(tmp_path):
    port, log = freePort(), tmp_path / "log"
    crowding = "resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000)); import os; "
    crowding += "[os.dup(2) for _ in range(940)]"
    command = [TWISTD, "-n", "--pidfile=", "-l", log, "--reactor=select", "mcp"]
    command += [*flagsFor(tmp_path, (crowding, "")), "--listen", f"tcp:{port}"]
    with running(command, port, env=ON_MACOS), ExitStack() as stack:
        first, *_, last = (
            clientOn(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            for _ in range(25)
        )
        assert last.read() is None
        assert first.call("where") == "SelectReactor 2000"
    assert "for more, install the kqueue reactor" in log.read_text()


HANG_UPS = """
import json, os, socket
from twisted_mcp._platform.pipes import hasHungUp

def both(descriptor):
    return [hasHungUp(descriptor, isInput) for isInput in (True, False)]

seen = {"null": both(os.open(os.devnull, os.O_RDWR))}
reading, writing = os.pipe()
os.write(writing, b"unread")
seen["pipe"] = [hasHungUp(reading, True), hasHungUp(writing, False)]
os.close(writing)
other, writing = os.pipe()
os.close(other)
seen["closed pipe"] = [hasHungUp(reading, True), hasHungUp(writing, False)]
ours, theirs = socket.socketpair()
theirs.send(b"unread")
seen["socket"] = both(ours.fileno())
theirs.shutdown(socket.SHUT_WR)
seen["half-closed socket"] = both(ours.fileno())
theirs.close()
seen["closed socket"] = both(ours.fileno())
print(json.dumps(seen))
"""


@pytest.mark.parametrize("env", [ON_MACOS, environment()], ids=["macOS", "Linux"])
def test_a_hang_up_is_seen_in_its_own_direction(env):
    assert json.loads(subprocess.check_output([PYTHON, "-c", HANG_UPS], env=env)) == {
        "null": [False, False],
        "pipe": [False, False],
        "closed pipe": [True, True],
        "socket": [False, False],
        "half-closed socket": [True, False],
        "closed socket": [True, True],
    }
