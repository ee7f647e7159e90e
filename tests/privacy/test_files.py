"""Every file that we write is its owner's alone, and no torn line swallows a record."""

import ast
import errno
import os
import pty
import stat
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from pytest_twisted import ensureDeferred

from tests.support.programs import ROOT
from tests.support.wire import Wire
from twisted_mcp import Toolset
from twisted_mcp._async.logstream import asText
from twisted_mcp._client.oauth.folderstore import FolderStore
from twisted_mcp._extensions.tasks.sqlite import SQLiteStore
from twisted_mcp._platform.linefile import LineFile
from twisted_mcp._twistd.logfile import LogFile
from twisted_mcp._twistd.trace import Trace

UMASKS = pytest.mark.parametrize("mask", [0o000, 0o022, 0o277], ids=oct)


@contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def modeOf(path):
    return stat.S_IMODE(path.stat().st_mode)


def modesIn(folder):
    return {path.name: modeOf(path) for path in folder.iterdir()}


def loose(path, text=""):
    path.write_text(text)
    path.chmod(0o666)
    return path


def trace(path):
    tracing = Trace(str(path))
    return lambda: tracing("in", b"tools/list")


def audit(path):
    wire = Wire(Toolset("shop"), auditLog=path)
    return lambda: wire.result("tools/list")


def log(path):
    observer = LogFile(path, asText, None)
    return lambda: observer({"log_format": "tools/list"})


APPENDED = pytest.mark.parametrize("begin", [trace, audit, log])


@APPENDED
@UMASKS
@pytest.mark.parametrize("exists", [False, True])
def test_an_appended_file_is_private(tmp_path, begin, mask, exists):
    path = tmp_path / "file"
    if exists:
        loose(path, "earlier\n")
    with umask(mask):
        begin(path)()
    assert modeOf(path) == 0o600
    assert path.read_text().startswith("earlier\n") == exists
    assert "tools/list" in path.read_text()


@APPENDED
def test_the_file_behind_a_link_is_private(tmp_path, begin):
    (tmp_path / "link").symlink_to(loose(tmp_path / "file"))
    begin(tmp_path / "link")()
    assert modeOf(tmp_path / "file") == 0o600


@APPENDED
def test_a_torn_line_swallows_no_record(tmp_path, begin):
    path = loose(tmp_path / "file", "torn before")
    write = begin(path)
    write()
    with path.open("a") as anotherProcess:
        anotherProcess.write("torn meanwhile")
    write()
    write()
    lines = [
        each if "tools/list" not in each else "record" for each in path.read_text().split("\n")
    ]
    assert lines == ["torn before", "record", "torn meanwhile", "record", "record", ""]


@APPENDED
def test_a_file_that_cannot_be_closed_to_others_is_refused(tmp_path, begin, monkeypatch):
    def notOurs(path, mode):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    path = loose(tmp_path / "file")
    monkeypatch.setattr(Path, "chmod", notOurs)
    with pytest.raises(PermissionError, match="cannot be closed to others"):
        begin(path)
    assert path.read_text() == ""


@pytest.mark.parametrize("kind", ["pipe", "terminal", "descriptor", "link to a descriptor"])
def test_a_stream_is_written_to_and_keeps_its_mode(tmp_path, kind):
    path, writing = tmp_path / "stream", None
    if kind == "pipe":
        os.mkfifo(path, 0o644)
        reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    elif kind == "terminal":
        reading, writing = pty.openpty()
        path = Path(os.ttyname(writing))
        path.chmod(0o620)
    else:
        # As /dev/stdout is, when a shell has sent it to a file.
        reading = os.open(loose(tmp_path / "output"), os.O_RDWR)
        if kind == "descriptor":
            path = Path(f"/dev/fd/{reading}")
        else:
            path.symlink_to(f"/dev/fd/{reading}")
    before = modeOf(path)
    with closing(LineFile(path, os.O_NOCTTY)) as file:
        file.append(b"record\n")
    assert (modeOf(path), os.read(reading, 6)) == (before, b"record")
    for each in filter(None, (reading, writing)):
        os.close(each)


def test_the_null_device_is_not_touched(monkeypatch):
    monkeypatch.setattr(Path, "chmod", lambda path, mode: pytest.fail(f"{path} was changed"))
    trace(os.devnull)()


def test_the_audit_log_is_private_after_rotation(tmp_path):
    wire = Wire(Toolset("shop"), auditLog=(path := tmp_path / "audit"))
    for number, isMadeByRotator in enumerate([False, True]):
        path.rename(tmp_path / f"audit.{number}")
        if isMadeByRotator:
            loose(path)
        wire.clock.advance(1)
        with umask(0):
            wire.result("tools/list")
    assert modesIn(tmp_path) == dict.fromkeys(["audit", "audit.0", "audit.1"], 0o600)


def test_the_parts_of_a_rotated_log_are_private_and_in_order(tmp_path):
    loose(tmp_path / "log.1", "oldest\n")
    loose(tmp_path / "log.conf")
    with umask(0):
        observer = LogFile(tmp_path / "log", lambda event: f"{event}\n", 4)
        for event in ("one", "two", "three"):
            observer(event)
    parts = ["log", "log.1", "log.2", "log.3"]
    assert [(tmp_path / each).read_text() for each in parts] == [
        *("three\n", "two\n", "one\n", "oldest\n")
    ]
    assert modesIn(tmp_path) == dict.fromkeys(parts, 0o600) | {"log.conf": 0o666}


@UMASKS
@ensureDeferred
async def test_the_tasks_file_and_those_beside_it_are_private(tmp_path, mask):
    from twisted.internet import reactor

    private = dict.fromkeys(["tasks", "tasks-wal", "tasks-shm"], 0o600)
    first, second = (SQLiteStore(tmp_path / "tasks", reactor) for _ in range(2))
    with umask(mask):
        await first.open()
        await first.add("id", b"secret", 1, 10)
        assert modesIn(tmp_path) == private
        for name in private:
            (tmp_path / name).chmod(0o666)
        await second.open()
        assert modesIn(tmp_path) == private
    assert (await second.get("id"))[1] == b"secret"
    await first.close()
    await second.close()


@ensureDeferred
async def test_a_file_that_is_not_of_tasks_keeps_its_mode(tmp_path):
    from twisted.internet import reactor

    with pytest.raises(ValueError, match="cannot keep tasks"):
        await SQLiteStore(loose(tmp_path / "notes", "no database " * 20), reactor).open()
    assert modesIn(tmp_path) == {"notes": 0o666}


@UMASKS
def test_logins_their_locks_and_their_folders_are_private(tmp_path, mask, monkeypatch):
    folder, temporaries, replace = tmp_path / "state" / "logins", [], os.replace

    def watch(old, new):
        temporaries.append(modeOf(old))
        replace(old, new)

    monkeypatch.setattr(os, "replace", watch)
    for _ in range(2):
        with umask(mask):
            FolderStore(folder).save("server", "text")
            FolderStore(folder).tryLock("server")()
        assert (modeOf(folder.parent), modeOf(folder)) == (0o700, 0o700)
        assert list(modesIn(folder).values()) == [0o600, 0o600]
        for path in (folder, *folder.iterdir()):
            path.chmod(0o777)
    assert temporaries == [0o600, 0o600]


def test_a_folder_with_other_uses_keeps_its_mode(tmp_path):
    loose(tmp_path / "notes")
    tmp_path.chmod(0o755)
    FolderStore(tmp_path).save("server", "text")
    assert modeOf(tmp_path) == 0o755


# Each call that could write a file, and why it need not go through `openPrivate`.
OTHER_WAYS = {
    "_platform/privatefiles.py": ["os.open(path, flags | os.O_CREAT | BINARY, 384)"],
    # `openPrivate` has made these.
    "_client/oauth/folderstore.py": ["open(descriptor, 'wb')"],
    "_shaping/pins/files.py": ["open(openPrivate(temporary, os.O_WRONLY | os.O_EXCL), 'wb')"],
    "_extensions/tasks/sqlite.py": [
        "sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)",
        "sqlite3.connect(self._path, timeout=_LOCK_SECONDS, check_same_thread=False)",
    ],
    "_signin/tables.py": [
        "sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)"
    ],
    # SQLite makes this one private, and gives it no name.
    "_extensions/tasks/memory.py": ["sqlite3.connect('', isolation_level=None)"],
    "_extensions/longresults/shelf.py": ["sqlite3.connect('', check_same_thread=False)"],
    # It is made to be given away.
    "_bundle/command.py": ["output.write_bytes(content)"],
    # No file at all.
    "_extensions/search/stemming.py": ["sqlite3.connect(':memory:', check_same_thread=False)"],
    # Streams that we were given.
    "_async/outlets.py": ["open(os.dup(descriptor), 'wb', buffering=0)"],
    "_async/threadpipes.py": ["open(os.dup(descriptor), mode, buffering=0)"],
    "_platform/standard.py": ["os.open(os.ttyname(descriptor), mode | os.O_NOCTTY)"],
    "_twistd/listening.py": ["open(pipe, 'wb')"],
}
WRITERS = {
    *("write_text", "write_bytes", "setContent", "fromFullPath", "FileHandler", "FileIO"),
    *("mkstemp", "NamedTemporaryFile", "copyfile", "copy2", "copytree", "fdopen"),
}


def couldWrite(call):
    function, source = ast.unparse(call.func), ast.unparse(call)
    name = function.rpartition(".")[2]
    if function == "os.open":
        return "os.devnull" not in source and ("O_RDONLY" not in source or "O_CREAT" in source)
    if name == "touch":
        # HTTP sessions have a method of that name, which takes a session.
        return all(isinstance(each, ast.Constant) for each in call.args)
    if name != "open":
        return name in WRITERS or function == "sqlite3.connect"
    isBuiltIn = function in ("open", "io.open")
    modes = [*call.args[isBuiltIn:][:1], *(k.value for k in call.keywords if k.arg == "mode")]
    # Many of our own classes have a method `open`, and none takes a mode.
    return any(
        bool(set(str(mode.value)) & set("wax+")) if isinstance(mode, ast.Constant) else isBuiltIn
        for mode in modes
    )


def test_there_is_no_other_way_of_writing_a_file():
    package, found = ROOT / "twisted_mcp", {}
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and couldWrite(node):
                found.setdefault(path.relative_to(package).as_posix(), []).append(ast.unparse(node))
    assert found == OTHER_WAYS
