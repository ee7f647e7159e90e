"""Finding, starting and ending a server."""

import pytest
from pytest_twisted import ensureDeferred

from tests.support.programs import waitFor
from twisted_mcp.client import Disconnected, connect, spawn

from .host import PATIENCE, PYTHON, SERVE, TWISTD, isRunning, launched

SERVER = """
from tests.windows.toolset import tools
from twisted_mcp import Server, runStdio
runStdio(Server(tools))
"""


@pytest.fixture
def nodejs(tmp_path):
    """A folder such as Node's, where `npx` is for a POSIX shell and `npx.cmd` is for Windows."""
    folder = tmp_path / "Program Files (x86)"
    folder.mkdir()
    (folder / "server.py").write_text(SERVER)
    (folder / "npx").write_text("#!/bin/sh\n")
    (folder / "npx.cmd").write_text(f'@echo off\n"{PYTHON}" "%~dp0server.py" %*\n')
    return folder


@ensureDeferred
async def test_a_batch_file_is_found_and_its_arguments_stay_text(nodejs, tmp_path):
    (tmp_path / "npx.cmd").write_text("@echo The current folder is not searched.\n")
    words = ["-y", "@scope/name@1", "", "a b", "C:\\my folder\\", "Zürich 東京", "a=b,c;d", "(x)"]
    words += ["a&echo no>made", "a|b", "<in", "^", "!PATH!"]
    words += ['{"key": "a & b"}', '"&echo no>made&"', 'a\\"b']
    options = {"env": {"Path": str(nodejs)}, "cwd": tmp_path, "timeout": PATIENCE}
    async with await spawn(["npx", *words], **options) as client:
        assert (await client.call("arguments")).value == words
    assert not (tmp_path / "made").exists()


@ensureDeferred
async def test_what_cannot_be_started_says_why(nodejs):
    with pytest.raises(ValueError, match=r"batch file.*line end"):
        await spawn([nodejs / "npx", "two\nlines"])
    with pytest.raises(Disconnected, match="'absent'; check its path, and PATH"):
        await spawn("absent")
    with pytest.raises(Disconnected, match="check cwd"):
        await spawn([PYTHON], cwd=nodejs / "absent")
    with pytest.raises(ValueError, match="Windows has no unix: endpoints"):
        await connect("unix:mcp.sock")
    with pytest.raises(Disconnected, match="status 1") as caught:
        await spawn([PYTHON, "-c", "raise SystemExit('no database')"], timeout=PATIENCE)
    assert "no database" in caught.value.stderr


@ensureDeferred
async def test_a_command_in_one_string_keeps_its_backslashes(nodejs, monkeypatch):
    monkeypatch.setenv("SECRET", "ours")
    command = f'"{PYTHON}" "{nodejs}\\server.py" C:\\Users\\O\'Neil "a b"'
    roots = ["file:///c%3A/my%20work", "file:///c:/my%20work", "c:\\my work"]
    async with await spawn(command, roots=roots, timeout=PATIENCE) as client:
        assert (await client.call("arguments")).value == ["C:\\Users\\O'Neil", "a b"]
        assert (await client.call("variable", {"name": "SECRET"})).text == "unset"
        paths = (await client.call("rootPaths")).value
        assert [each.lower() for each in paths] == ["c:\\my work"] * 3


@ensureDeferred
async def test_closing_ends_the_whole_tree_though_the_server_is_stuck(nodejs):
    async with await spawn([nodejs / "npx"], timeout=PATIENCE) as client:
        pids = [(await client.call(name)).value for name in ("pid", "startSleeper")]
        assert all(map(isRunning, pids))
        client.call("stick").addErrback(lambda failure: None)
    waitFor(lambda: not any(map(isRunning, pids)))


def test_the_tree_ends_with_a_client_that_is_killed():
    source = f"""if True:
        import os
        from twisted.internet import defer, task
        from twisted_mcp.client import spawn
        async def main(reactor):
            client = await spawn({[TWISTD, *SERVE]!r}, timeout={PATIENCE})
            print((await client.call("startSleeper")).value, flush=True)
            input()
            os._exit(1)
        task.react(main)
    """
    with launched([PYTHON, "-c", source]) as host:
        pid = host.read()
        assert isRunning(pid)
        host.send(b"\n")
        waitFor(lambda: not isRunning(pid))
