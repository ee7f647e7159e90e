"""The official clients in front of a gateway, `twisted-mcp bridge URL`, and `--reload`."""

import compileall
import json
import os
import re
import signal
import subprocess

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.task import deferLater

from twisted_mcp import ProtocolError
from twisted_mcp.client import Notice, ToolFailed, spawn

from ..support.programs import BIN, PEERS, TWISTD, freePort, peer
from .support import (
    ERAS,
    HERE,
    OURS,
    everything,
    isRunning,
    namesOf,
    official,
    overHTTP,
    saved,
    textOf,
    until,
)

COMMAND = str(BIN / "twisted-mcp")


@pytest.mark.parametrize(
    ("language", "mode", "revision"),
    [
        ("python", "2026-07-28", "2026-07-28"),
        ("python", "legacy", "2025-11-25"),
        ("typescript", "auto", "2026-07-28"),
        ("typescript", "legacy", "2025-11-25"),
    ],
)
def test_the_official_clients_in_front_of_both_eras(language, mode, revision, tmp_path):
    file = saved(tmp_path, ours=OURS, old=official(), reference=everything())
    calls = [
        ["ours_interview", {"topic": "tea"}],
        ["old_interview", {"topic": "rum"}],
        ["reference_trigger-sampling-request", {"prompt": "Greet Ann"}],
        ["old_history", {}],
    ]
    launch = {"command": TWISTD, "args": ["mcp", "--upstreams", file]}
    plan = json.dumps({"launch": launch, "mode": mode, "calls": calls, "answer": "Ann"})
    if language == "python":
        command = [peer("mcp2/bin/python"), HERE.parent / "hosts/python_client.py", plan]
    else:
        script = (HERE.parent / "hosts/typescript_client.mjs").read_text()
        command = [peer("node/bin/node"), "--input-type=module", "-e", script, plan]
    done = subprocess.run(command, cwd=PEERS / "js", capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    texts = [each["content"][0]["text"] for each in found["results"]]
    assert (found["revision"], texts[:2], texts[3]) == (
        revision,
        ["Greet Ann"] * 2,
        "interviewed:rum",
    )
    assert "Greet Ann" in texts[2]


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_the_entry_for_a_bridge_gives_a_host_a_remote_server(revision, tmp_path):
    (tokens := tmp_path / "tokens").write_text(f"{'t' * 32} ann\n")
    with overHTTP(*OURS[2:], "--token-file", tokens) as (_, url):
        printed = subprocess.check_output([COMMAND, "config", "--bridge", "--token", "t" * 32, url])
        [entry] = json.loads(printed)["mcpServers"].values()
        options = {"elicit": lambda _: {"value": "ann"}, "sample": lambda _: "hello"}
        command = [entry["command"], *entry["args"]]
        async with await spawn(command, env=entry["env"], revision=revision, **options) as client:
            assert await textOf(client, "interview", topic="tea") == "hello"


@ensureDeferred
async def test_a_bridge_speaks_the_revision_that_it_is_given(tmp_path):
    with overHTTP(*OURS[2:], "--audit-log", audit := tmp_path / "audit") as (_, url):
        printed = subprocess.check_output(
            [COMMAND, "config", "--bridge", "--revision=2025-06-18", url]
        )
        [entry] = json.loads(printed)["mcpServers"].values()
        async with await spawn([entry["command"], *entry["args"]]) as client:
            assert await textOf(client, "add", a=1, b=2) == "3"
    methods = {json.loads(line)["method"] for line in audit.read_text().splitlines()}
    assert "tools/call" in methods and "server/discover" not in methods


@ensureDeferred
async def test_a_bridge_says_why_its_server_is_away_and_heals():
    url = f"http://127.0.0.1:{(port := freePort())}/mcp"
    async with await spawn([COMMAND, "bridge", url]) as client:
        with pytest.raises(ProtocolError, match=f"{url} is down"):
            await client.tools()
        heard = []
        await client.subscribe(heard.append, tools=True)
        with overHTTP(*OURS[2:], port=port):
            await until(lambda: heard)
            assert await textOf(client, "add", a=1, b=2) == "3"


SOURCE = """
import os
from twisted.internet.defer import Deferred
from twisted_mcp import Toolset
from words import WORD
tools = Toolset("mine")
tools.tool(lambda: WORD, name="say")
tools.tool(lambda: str(os.getpid()), name="pid")
tools.tool(lambda: Deferred(), name="hang")
"""


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_reloading_keeps_the_host_and_a_syntax_error_is_mended_by_the_next_save(
    revision, tmp_path
):
    (source := tmp_path / "mine.py").write_text(SOURCE)
    (words := tmp_path / "words.py").write_text("WORD = 'one'")
    command, heard, log = [TWISTD, "mcp", "--reload", "--toolset", str(source)], [], []

    async def says(text):
        called = client.call("say").addErrback(lambda it: it.trap(ToolFailed) and it.value.reply)
        return text in (await called).text

    async with await spawn(command, revision=revision, stderr=log.append) as client:
        assert await says("one")
        await client.subscribe(heard.append, tools=True)
        hanging = client.call("hang")
        pids = [await textOf(client, "pid")]
        words.write_text("WORD = 'two'")
        with pytest.raises(ToolFailed, match="restarted"):
            await hanging
        assert await says("two")
        source.write_text(SOURCE + "def broken(:")
        await until(lambda: says("SyntaxError"))
        await until(lambda: "SyntaxError" in "".join(log))
        source.write_text(SOURCE + "tools.tool(lambda: 1, name='more')")
        await until(lambda: Notice("tools") in heard)
        assert "more" in await namesOf(client)
        pids.append(await textOf(client, "pid"))
    await until(lambda: not any(map(isRunning, pids)))


READER = """
import os
from pathlib import Path
from twisted_mcp import Toolset
from twisted_mcp.apps import View
home = Path(__file__).parent.parent
word, visits = (home / "word.txt").read_text(), (home / "visits").read_text()
tools = Toolset("mine")
tools.tool(lambda: word, name="say", view=View(home / "page.html"))
tools.tool(lambda: (home / "visits").write_text("more"), name="visit")
tools.tool(lambda: (home / "later.txt").read_text(), name="later")
"""


@ensureDeferred
async def test_reloading_follows_what_was_read_in_loading_but_not_the_toolsets_own_data(tmp_path):
    (tmp_path / "source").mkdir()
    (source := tmp_path / "source/mine.py").write_text(READER)
    for name in ("word.txt", "visits", "later.txt"):
        (tmp_path / name).write_text("one")
    command, log = [TWISTD, "mcp", "--reload", "--toolset", str(source)], []

    def causes():
        return re.findall(r"Reloading, as \S*/(\S+) has", "".join(log))

    async with await spawn(command, stderr=log.append) as client:
        await until(lambda: "FileNotFoundError" in "".join(log))
        (tmp_path / "page.html").write_text("<p>")
        await until(causes)
        assert await textOf(client, "later") == "one"
        await client.call("visit")
        (tmp_path / "later.txt").write_text("not read in loading")
        # Long enough for a look, which must find nothing.
        await deferLater(reactor, 0.4)
        (tmp_path / "word.txt").write_text("two")
        await until(lambda: len(causes()) > 1)
        assert await textOf(client, "say") == "two"
    assert causes() == ["page.html", "word.txt"]


STARTER = """
import os
from pathlib import Path
import early
from twisted_mcp import Toolset
tools = Toolset("mine")
tools.tool(lambda: __import__("late").WORD, name="say")
tools.tool(lambda: str(os.getppid()), name="parent")
@tools.startup
def read():
    (Path(early.__file__).parent / "hook.txt").read_text()
"""


@ensureDeferred
async def test_reloading_follows_hooks_and_compiled_modules_and_a_kill_leaves_nothing(tmp_path):
    for name in ("source", "library", "tmp"):
        (tmp_path / name).mkdir()
    (source := tmp_path / "source/mine.py").write_text(STARTER)
    files = [tmp_path / "library" / name for name in ("early.py", "late.py", "hook.txt")]
    for file in files:
        file.write_text("WORD = 'one'")
    compileall.compile_dir(tmp_path / "library", quiet=1)
    command, log = [COMMAND, "serve", "--reload", "--toolset", str(source)], []
    env = {"PYTHONPATH": str(tmp_path / "library"), "TMPDIR": str(tmp_path / "tmp")}
    async with await spawn(command, env=env, stderr=log.append) as client:
        for file in files:
            await client.call("say")
            file.write_text("WORD = 'three'")
            await until(lambda file=file: f"{file.name} has changed" in "".join(log))
        assert await textOf(client, "say") == "three"
        assert os.listdir(env["TMPDIR"])
        os.kill(int(await textOf(client, "parent")), signal.SIGKILL)
    await until(lambda: not os.listdir(env["TMPDIR"]))


def test_reloading_is_refused_where_scopes_would_guard_nothing():
    flags = ["--reload", "--toolset", "a", "--http", "1", "--token-file", "b"]
    done = subprocess.run([TWISTD, "mcp", *flags], capture_output=True, text=True)
    assert done.returncode == 2 and "cannot go with --token-file" in done.stderr
