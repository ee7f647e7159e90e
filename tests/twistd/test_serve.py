"""`twisted-mcp serve`, as a process."""

import json
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

from ..app.test_imports import FEATURES, ours, within
from ..http.processes import call
from ..streams.host import TOOLSET, clientOn, messagesIn, run, textsIn
from ..support.programs import BIN, running
from ..support.wire import callLine, initializeParams, requestLine, textOf

SERVE = [str(BIN / "twisted-mcp"), "serve"]
ON_FIRST_USE = {*FEATURES, "_gateway", "_shaping", "_extensions.apps", "_extensions.multibroker"}
ON_FIRST_USE |= {"_schema.models", "_toolset.folders", "_command.running", "_twistd.logs"}
ON_FIRST_USE |= {"_schema.constraints", "_schema.handwritten", "_schema.forms", "_schema.templates"}
ON_FIRST_USE |= {"_toolset.resources", "_toolset.prompts", "_toolset.mirror", "_wire.blocks"}
ON_FIRST_USE |= {"_extensions.tasks.task", "_server.running.writes", "_app.listeners"}
ON_FIRST_USE -= {"_command"}
HOOKED = """
from twisted_mcp import ToolError, Toolset
tools = Toolset()
@tools.startup
def connect():
    raise ToolError("the database is away")
"""
STARVED = """
import os, resource
from typing import Annotated
from twisted_mcp import Depends, Toolset
tools = Toolset()
usual, most = resource.getrlimit(resource.RLIMIT_NOFILE)
@tools.tool
def allow(isAllowed: bool) -> None:
    os.chdir("/")
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual if isAllowed else 3, most))
@tools.tool
def provided(word: Annotated[str, Depends(lambda: "given")]) -> str:
    return word
"""
AWAITING = """
import asyncio
from twisted_mcp import Toolset
tools = Toolset()
@tools.tool(asyncio=True)
async def nap() -> str:
    return await asyncio.sleep(0, "rested")
"""


@contextmanager
def listening(folder, *flags):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running([*SERVE, "--toolset", TOOLSET, *flags], cwd=folder, **pipes) as process:
        yield process


def test_it_prints_where_it_listens_and_drains_at_sigterm(tmp_path):
    with listening(tmp_path, "--listen", "unix:mcp.sock", "--http", "tcp:0") as process:
        assert process.stdout.readline() == "unix:mcp.sock\n"
        url = process.stdout.readline()
        port = re.fullmatch(r"http://127\.0\.0\.1:([1-9]\d*)/mcp\n", url)[1]
        assert call(int(port), "add", a=1, b=2)[0] == 200
        with socket.socket(socket.AF_UNIX) as stream:
            stream.connect(str(tmp_path / "mcp.sock"))
            client = clientOn(stream)
            client.start("slow", "textWhileStopping", size=3)
            process.send_signal(signal.SIGTERM)
            assert textOf(client.read()["result"]) == "xxx"
        output, log = process.communicate(timeout=30)
    assert (process.returncode, output) == (0, "")
    assert f"Serving MCP on {url}" in log and "<shut down>" in log
    assert list(tmp_path.iterdir()) == []


def test_on_stdio_it_loads_only_what_the_first_answers_need(tmp_path):
    hello = {"id": "hello", "method": "initialize", "params": initializeParams("2025-06-18")}
    messages = [hello, {"id": "list", "method": "tools/list"}]
    opening = "".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in messages).encode()
    ran = run([*SERVE, "--toolset", TOOLSET], tmp_path, opening + callLine(1, "modules"))
    modules = json.loads(textOf(messagesIn(ran.stdout)[-1]["result"]))
    unwanted = ("twisted.scripts", "twisted.plugins", "twisted.application.app", "twisted.web")
    assert within(modules, [*unwanted, "pdb", "unittest", *ours(ON_FIRST_USE)]) == []
    # Each costs every launch about half a millisecond, so raise this only with a reason.
    assert len(within(modules, ["twisted_mcp"])) <= 192
    assert (ran.returncode, list(tmp_path.iterdir())) == (0, [])


def test_what_cannot_be_imported_while_serving_fails_one_request(tmp_path):
    (tmp_path / "starved.py").write_text(STARVED)
    lines = [
        callLine("starve", "allow", isAllowed=False),
        callLine("provided", "provided"),
        requestLine("task", "tasks/get", taskId="none"),
        callLine("allow", "allow", isAllowed=True),
        callLine("providedAgain", "provided"),
        requestLine("taskAgain", "tasks/get", taskId="none"),
    ]
    ran = run([*SERVE, "--toolset", "starved.py"], tmp_path, b"".join(lines))
    replies = {each["id"]: each for each in messagesIn(ran.stdout)}
    assert replies["provided"]["result"]["isError"]
    assert replies["task"]["error"]["code"] == -32603
    assert b"Too many open files" in ran.stderr
    assert textOf(replies["providedAgain"]["result"]) == "given"
    assert "needs a client with the extension" in replies["taskAgain"]["error"]["message"]


def test_config_prints_it_with_the_folder_and_the_reactor_that_a_toolset_needs(tmp_path):
    # Once that is imported, it is too late for `serve` to choose.
    (tmp_path / "naps.py").write_text(f"from twisted.internet import reactor{AWAITING}")
    printed = run([SERVE[0], "config", "--toolset", "naps"], tmp_path).stdout
    [entry] = json.loads(printed)["mcpServers"].values()
    command = [entry["command"], *entry["args"]]
    assert command[:4] == [*SERVE, "--rundir", str(tmp_path)]
    assert textsIn(run(command, tmp_path.parent, callLine(1, "nap")).stdout) == {1: "rested"}


def test_it_takes_the_asyncio_reactor_when_a_handler_or_the_flag_asks(tmp_path):
    (tmp_path / "naps.py").write_text(AWAITING)
    ran = run([*SERVE, "--toolset", "naps.py"], tmp_path, callLine(1, "nap"))
    assert textsIn(ran.stdout) == {1: "rested"}
    flags = ["--toolset", TOOLSET, "--reactor", "asyncio"]
    ran = run([*SERVE, *flags], tmp_path, callLine(1, "reactorName"))
    assert textsIn(ran.stdout) == {1: "AsyncioSelectorReactor"}


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("--toolset hooked.py --rundir nowhere", 2, "--rundir cannot be 'nowhere'"),
        ("--toolset hooked.py -n", 2, "see twisted-mcp serve --help"),
        ("--toolset hooked.py --http tcp:0", 1, "Cannot start: the database is away"),
        ("--toolset hooked.py --http tcp:0 --listen tcp:TAKEN", 1, "Stop what holds it"),
    ],
)
def test_a_start_that_fails_gives_its_status_and_no_url(tmp_path, flags, status, said):
    (tmp_path / "hooked.py").write_text(HOOKED)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = flags.replace("TAKEN", str(taken.getsockname()[1])).split()
        ran = run([*SERVE, *flags], tmp_path)
    assert (ran.returncode, ran.stdout) == (status, b"")
    assert said in ran.stderr.decode() and b"Traceback" not in ran.stderr
