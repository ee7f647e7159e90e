"""The real programs that tests run, and skipping where one is not installed."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from .skips import NO_PEER

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
TWISTD = str(BIN / "twistd")
# What `.ci/peers` installs: Node, npm packages, and a virtual environment for each Python peer.
PEERS = Path(os.environ.get("MCP_PEERS_DIR", ROOT / ".peers"))


def environment(**more):
    """For a child. PYTHONUNBUFFERED would hide faults of buffering."""
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    return inherited | more


def _missing(what):
    if os.environ.get("MCP_REQUIRE_PEERS"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(NO_PEER.format(what))


def peer(path):
    """A file under `PEERS`, such as `node/bin/node` or `mcp1/bin/python`."""
    return str(PEERS / path) if (PEERS / path).exists() else _missing(path)


def program(name):
    """A system program, such as nginx."""
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or _missing(name)


def freePort():
    """A port that stays free until a child listens on it, though other tests run meanwhile.

    A closed connection is left on it. For a minute the kernel then gives the port to nobody but a
    listener that names it and sets SO_REUSEADDR, as servers do.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def filledPipe(data):
    """A few lines of input that are there before the child starts, however soon it gives up."""
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(data)
    return open(reading, "rb")


def waitFor(condition, timeout=30):
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, "it did not happen in time"
        # Less often as the wait grows, since a look may cost a request to a server.
        time.sleep(max(0.02, waited / 40))
    return value


def isListening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **options):
    """A child process, listening on `port` if one is given, that ends with the block."""
    options.setdefault("env", environment())
    options.setdefault("cwd", ROOT)
    with subprocess.Popen(command, **options) as process:
        try:
            if port is not None:
                waitFor(lambda: process.poll() is not None or isListening(port))
                assert process.poll() is None, f"{command} exited"
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
