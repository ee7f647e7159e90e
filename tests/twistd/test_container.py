"""The manual's command as a container runs it: as PID 1, not as root, in a read-only folder."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from ..http.processes import call, connect
from ..support.programs import BIN, ROOT, freePort, isListening, program, running, waitFor

CONTAINER = ["--user", "--map-user=65534", "--map-group=65534", "--pid", "--kill-child"]
TOOLS = """
import os
from twisted_mcp import Toolset
tools = Toolset()
tools.tool(lambda: f"pid {os.getpid()}, uid {os.getuid()}, {os.access('.', os.W_OK)}", name="me")
"""


@pytest.fixture
def image(tmp_path):
    (tmp_path / "image/shop").mkdir(parents=True)
    (tmp_path / "image/shop/inventory.py").write_text(TOOLS)
    (tmp_path / "image").chmod(0o555)
    yield tmp_path / "image"
    (tmp_path / "image").chmod(0o755)


@contextmanager
def contained(image, port, *flags):
    """Yields the process around the server, and the server's id as we see it."""
    line = re.search(r"^twisted-mcp .*", (ROOT / "docs/guides/deployment.md").read_text(), re.M)[0]
    name, *arguments = shlex.split(line.replace("8080", str(port)))
    command = [program("unshare"), *CONTAINER, BIN / name, *arguments, *flags]
    with running(command, port, cwd=image, stderr=subprocess.PIPE) as process:
        try:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            yield process, int(children)
        finally:
            # It ignores SIGTERM, and takes the server with it.
            process.kill()


def test_it_serves_starts_again_after_kill_9_and_stops_cleanly(image, tmp_path):
    port, volume = freePort(), ["--http", f"unix:{tmp_path}/mcp.sock"]
    with contained(image, port, *volume) as (_, server):
        assert "pid 1, uid 65534, False" in call(port, "me")[1]
        os.kill(server, signal.SIGKILL)
        waitFor(lambda: not isListening(port))
    assert (tmp_path / "mcp.sock.lock").readlink().name == "1"
    with contained(image, port, *volume) as (process, server), connect(port) as probe:
        probe.request("GET", "/health", headers={"Host": "pod-7"})
        assert probe.getresponse().status == 200
        os.kill(server, signal.SIGTERM)
        assert process.wait(30) == 0
        assert b"Traceback" not in process.stderr.read()
    assert [each.name for each in image.iterdir()] == ["shop"]
