"""Tasks in a SQLite file, which the processes of one machine can share."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, gatherResults
from twisted.python.failure import Failure
from zope.interface import implementer

from ..._async.threads import Threads
from ..._async.timers import Timer
from ..._platform.privatefiles import makePrivate, openPrivate
from ..._wire.errors import BUSY, ProtocolError
from ...interfaces import ITaskStore
from .task import FORMAT, NewerFormat

T = TypeVar("T")

_LOCK_SECONDS = 10
_WIPE_SECONDS = 1.0
_WIPE_LOCK_SECONDS = 0.05
_APPLICATION = int.from_bytes(b"tMCP")
# The lease is apart from the data, since SQLite rewrites a whole row to change any of it.
_SCHEMA = (
    "CREATE TABLE tasks (id TEXT PRIMARY KEY, version INTEGER NOT NULL, due REAL NOT NULL)",
    "CREATE TABLE records (id TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE INDEX tasksByDue ON tasks (due)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


@implementer(ITaskStore)
class SQLiteStore:
    """Every change is one transaction, and is on the disk before it answers.

    Reads have a connection and a thread of their own, so a writer that waits for a lock does not
    hold them up.
    """

    _connection: sqlite3.Connection
    _reading: sqlite3.Connection

    def __init__(self, path: str | os.PathLike[str], reactor: Any) -> None:
        self._path = Path(path).expanduser().absolute()
        self._thread = Threads(reactor, 1)
        self._readingThread = Threads(reactor, 1)
        self._wiping = Timer(reactor, self._wipe)
        self._isOpen = False

    def open(self) -> Deferred[None]:
        def failed(failure: Failure) -> Any:
            self._thread.stop()
            failure.trap(sqlite3.Error, OSError)
            raise ValueError(f"cannot keep tasks in {self._path}: {failure.value}")

        return self._thread.run(self._open).addErrback(failed)

    def close(self) -> Deferred[Any]:
        self._isOpen = False
        self._wiping.cancel()
        closed = [self._readingThread.run(self._reading.close), self._thread.run(self._close)]
        self._readingThread.stop()
        self._thread.stop()
        return gatherResults(closed, consumeErrors=True)

    def add(self, id: str, data: bytes, due: float, limit: int) -> Deferred[bool]:
        def add(execute: Callable[..., sqlite3.Cursor]) -> bool:
            if execute("SELECT count(*) FROM tasks").fetchone()[0] >= limit:
                return False
            execute("INSERT INTO tasks VALUES (?, 1, ?)", (id, due))
            execute("INSERT INTO records VALUES (?, ?)", (id, data))
            return True

        return self._write(add)

    def get(self, id: str) -> Deferred[tuple[int, bytes, float] | None]:
        query = "SELECT version, data, due FROM tasks JOIN records USING (id) WHERE id = ?"
        return self._query(query, id).addCallback(lambda rows: rows[0] if rows else None)

    def replace(self, id: str, version: int, data: bytes | None, due: float) -> Deferred[bool]:
        def replace(execute: Callable[..., sqlite3.Cursor]) -> bool:
            update = "UPDATE tasks SET version = version + 1, due = ? WHERE id = ? AND version = ?"
            if not execute(update, (due, id, version)).rowcount:
                return False
            if data is None:
                execute("DELETE FROM tasks WHERE id = ?", (id,))
                execute("DELETE FROM records WHERE id = ?", (id,))
            else:
                execute("UPDATE records SET data = ? WHERE id = ?", (data, id))
            return True

        return self._write(replace).addCallback(self._wipeSoon)

    def renew(self, versions: Mapping[str, int], due: float) -> Deferred[list[str]]:
        update = "UPDATE tasks SET due = ? WHERE id = ? AND version = ?"
        return self._write(
            lambda execute: [
                id
                for id, version in versions.items()
                if not execute(update, (due, id, version)).rowcount
            ]
        )

    def overdue(self, now: float, limit: int) -> Deferred[list[str]]:
        query = "SELECT id FROM tasks WHERE due <= ? ORDER BY due LIMIT ?"
        return self._query(query, now, limit).addCallback(lambda rows: [id for (id,) in rows])

    def _open(self) -> None:
        # Only a new one is opened: closing a descriptor would drop this process's locks on a file.
        if not self._path.exists():
            os.close(openPrivate(self._path, os.O_WRONLY))
        self._connection = sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            self._transact(self._prepare)
            self._useWriteAheadLog()
            self._connection.execute("PRAGMA synchronous = FULL")
            # On macOS a plain fsync leaves the data in the drive's cache.
            self._connection.execute("PRAGMA fullfsync = ON")
            self._connection.execute("PRAGMA secure_delete = ON")
            self._reading = sqlite3.connect(
                self._path, timeout=_LOCK_SECONDS, check_same_thread=False
            )
            self._reading.execute("SELECT 1 FROM tasks LIMIT 1").fetchall()
            # Only now is it known to be ours, and has SQLite made the files beside it.
            for suffix in ("", "-wal", "-shm", "-journal"):
                makePrivate(Path(f"{self._path.resolve()}{suffix}"))
        except BaseException:
            self._connection.close()
            raise
        self._isOpen = True

    def _close(self) -> None:
        with suppress(sqlite3.Error):
            self._emptyLog()
        self._connection.close()

    def _wipeSoon(self, outcome: T) -> T:
        if self._isOpen and not self._wiping.isSet:
            self._wiping.set(_WIPE_SECONDS)
        return outcome

    def _wipe(self) -> None:
        """The write-ahead log has the old pages, with the arguments of tasks that have ended."""
        emptying = self._run(self._thread, self._emptyLog).addErrback(lambda failure: False)
        emptying.addCallback(lambda isEmpty: isEmpty or self._wipeSoon(None))

    def _emptyLog(self) -> bool:
        self._waitForLocks(_WIPE_LOCK_SECONDS)
        return not self._read("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]

    def _waitForLocks(self, seconds: float) -> None:
        self._connection.execute(f"PRAGMA busy_timeout = {max(round(seconds * 1000), 0)}")

    def _useWriteAheadLog(self) -> None:
        # This one statement does not wait for its lock, and processes start together.
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._read("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _prepare(self, execute: Callable[..., sqlite3.Cursor]) -> None:
        if not self._read("SELECT 1 FROM sqlite_master LIMIT 1"):
            for statement in _SCHEMA:
                execute(statement)
        if self._read("PRAGMA application_id") != [(_APPLICATION,)]:
            raise ValueError(
                f"{self._path} is some other database; name a file of its own for tasks"
            )
        [(found,)] = self._read("PRAGMA user_version")
        if found > FORMAT:
            raise NewerFormat(str(self._path), found)

    def _read(self, query: str, *parameters: object) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()

    def _query(self, query: str, *parameters: object) -> Deferred[list[Any]]:
        return self._run(
            self._readingThread, lambda: self._reading.execute(query, parameters).fetchall()
        )

    def _write(self, work: Callable[[Callable[..., sqlite3.Cursor]], T]) -> Deferred[T]:
        # Counted from now, so that the waits of writes that queue do not add up.
        deadline = time.monotonic() + _LOCK_SECONDS

        def write() -> T:
            self._waitForLocks(deadline - time.monotonic())
            return self._transact(work)

        return self._run(self._thread, write)

    def _run(self, thread: Threads, work: Callable[[], T]) -> Deferred[T]:
        def attempt() -> Any:
            try:
                return work()
            except sqlite3.Error as error:
                # Not raised here, where its traceback would keep what was being written.
                return ProtocolError(BUSY, f"the file of tasks cannot be used: {error}")

        return thread.run(attempt).addCallback(
            lambda outcome: Failure(outcome) if isinstance(outcome, ProtocolError) else outcome
        )

    def _transact(self, work: Callable[[Callable[..., sqlite3.Cursor]], T]) -> T:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            return work(self._connection.execute)
