"""The gateway, and the reloading that is built on it."""

import json
import os

from tests.support.programs import waitFor

from .host import AWKWARD, PATIENCE, SERVE, TWISTD, isRunning, launched
from .test_spawn import nodejs  # noqa: F401

GREETING = """
from twisted_mcp import Toolset
tools = Toolset()
@tools.tool
def greet() -> str:
    return {!r}
"""


def gatewayTo(folder, **entries):
    file = folder / "servers.json"
    # As Notepad once saved it.
    file.write_text(json.dumps({"mcpServers": entries}, indent=2), "utf-8-sig")
    return [TWISTD, "mcp", "--upstreams", file]


def test_programs_and_batch_files_are_served_and_started_again(tmp_path, nodejs):  # noqa: F811
    command = gatewayTo(
        tmp_path,
        own={"command": TWISTD, "args": SERVE},
        node={"command": "npx", "args": ["-y", "a&b"], "env": {"PATH": "${NODEJS}"}},
    )
    with launched(command, NODEJS=str(nodejs)) as host:
        assert host.call("own_echo", text=AWKWARD * 50_000) == AWKWARD * 50_000
        assert json.loads(host.call("node_arguments")) == ["-y", "a&b"]
        first = int(host.call("own_pid"))
        os.kill(first, 9)
        waitFor(lambda: "exited with status" in host.log(), PATIENCE)
        pids = [int(host.call(name)) for name in ("own_pid", "node_pid")]
        assert first not in pids
        host.process.stdin.close()
        assert host.wait() == 0 and not any(map(isRunning, pids))


def test_no_child_outlives_a_gateway_that_is_killed(tmp_path):
    command = gatewayTo(tmp_path, child={"command": TWISTD, "args": SERVE})
    with launched([*command, *SERVE[1:]]) as host:
        pids = [int(host.call(name)) for name in ("child_pid", "child_startSleeper")]
        assert all(map(isRunning, pids))
        # Not its launcher, whose own job would end them all.
        os.kill(int(host.call("pid")), 9)
        waitFor(lambda: not any(map(isRunning, pids)))


def test_a_saved_toolset_is_reloaded(tmp_path):
    (file := tmp_path / "greeting.py").write_text(GREETING.format("hello"))
    with launched([TWISTD, "mcp", "--toolset", file, "--reload"]) as host:
        assert host.call("greet") == "hello"
        file.write_text(GREETING.format("good day"))
        waitFor(lambda: host.call("greet") == "good day", PATIENCE)
