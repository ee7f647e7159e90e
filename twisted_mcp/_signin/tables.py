"""Where the store's records lie: in a SQLite file, or in Redis. They are opaque text here."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from .._async.threads import Threads
from .._platform.privatefiles import makePrivate, makePrivateFolder, openPrivate
from .._wire.errors import BUSY, ProtocolError

FILE = "sign-in.sqlite"
MAX_RECORDS = 100_000
_LOCK_SECONDS = 5
_FULL = f"the store for signing in has {MAX_RECORDS} records of that kind, which is its limit"

# KEYS hold, by key, the times of expiry and the records.
_SWAP = """
for _, key in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[5], 'LIMIT', 0, 100)) do
    redis.call('HDEL', KEYS[2], key)
    redis.call('ZREM', KEYS[1], key)
end
if (redis.call('HGET', KEYS[2], ARGV[1]) or '') ~= ARGV[2] then return 0 end
if ARGV[3] == '' then
    redis.call('HDEL', KEYS[2], ARGV[1])
    redis.call('ZREM', KEYS[1], ARGV[1])
    return 1
end
if ARGV[2] == '' and redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[6]) then return -1 end
redis.call('HSET', KEYS[2], ARGV[1], ARGV[3])
redis.call('ZADD', KEYS[1], ARGV[4], ARGV[1])
return 1
"""
_GET = "return redis.call('HGET', KEYS[2], ARGV[1]) or ''"
_KEYS = "return table.concat(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', '+inf'), ' ')"


class Tables(Protocol):
    """Records by kind and key. An absent one is empty. Methods raise `ProtocolError` if away."""

    async def get(self, kind: str, key: str) -> str: ...

    async def keys(self, kind: str) -> list[str]: ...

    async def swap(self, kind: str, key: str, old: str, new: str, expires: float) -> bool:
        """Replace the record if it is still `old`, and say whether it was. Drops expired ones."""

    async def close(self) -> None: ...


class SQLiteTables:
    """In a file, which the processes of one machine can share."""

    def __init__(self, path: Path, reactor: Any) -> None:
        self._path = path
        self._reactor = reactor
        self._thread = Threads(reactor, 1)
        self._connection: sqlite3.Connection | None = None

    def __str__(self) -> str:
        return str(self._path)

    async def get(self, kind: str, key: str) -> str:
        return str(await self._run(lambda database: _record(database, kind, key)))

    async def keys(self, kind: str) -> list[str]:
        query = "SELECT key FROM records WHERE kind = ?"
        rows = await self._run(lambda database: database.execute(query, (kind,)).fetchall())
        return [key for (key,) in rows]

    async def swap(self, kind: str, key: str, old: str, new: str, expires: float) -> bool:
        now = self._reactor.seconds()

        def swap(database: sqlite3.Connection) -> bool:
            execute = database.execute
            with database:
                execute("BEGIN IMMEDIATE")
                execute("DELETE FROM records WHERE expires <= ?", (now,))
                if _record(database, kind, key) != old:
                    return False
                count = "SELECT count(*) FROM records WHERE kind = ?"
                if not old and execute(count, (kind,)).fetchall()[0][0] >= MAX_RECORDS:
                    raise ProtocolError(BUSY, _FULL)
                if new:
                    execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (kind, key, expires, new))
                else:
                    execute("DELETE FROM records WHERE kind = ? AND key = ?", (kind, key))
                return True

        return bool(await self._run(swap))

    async def close(self) -> None:
        if (connection := self._connection) is not None:
            self._connection = None
            await self._thread.run(connection.close)
        self._thread.stop()

    async def _run(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        try:
            return await self._thread.run(lambda: work(self._connection or self._connect()))
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ProtocolError(BUSY, f"the file of logins cannot be used: {cause}") from None

    def _connect(self) -> sqlite3.Connection:
        makePrivateFolder(self._path.parent)
        # Only a new one is opened: closing a descriptor would drop this process's locks on a file.
        if not self._path.exists():
            os.close(openPrivate(self._path, os.O_WRONLY))
        makePrivate(self._path)
        connection = sqlite3.connect(self._path, timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            connection.executescript(
                "PRAGMA secure_delete = ON; PRAGMA fullfsync = ON;"
                "CREATE TABLE IF NOT EXISTS records"
                " (kind TEXT, key TEXT, expires REAL, data TEXT, PRIMARY KEY (kind, key));"
                "CREATE INDEX IF NOT EXISTS recordsByExpiry ON records (expires)"
            )
        except sqlite3.Error:
            connection.close()
            raise
        self._connection = connection
        return connection


def _record(database: sqlite3.Connection, kind: str, key: str) -> str:
    query = "SELECT data FROM records WHERE kind = ? AND key = ?"
    return "".join(data for (data,) in database.execute(query, (kind, key)))


class RedisTables:
    """In Redis, by the server's own connection. Each operation is one script."""

    def __init__(self, redis: Any, reactor: Any) -> None:
        self._redis = redis
        self._reactor = reactor

    def __str__(self) -> str:
        return str(self._redis.address)

    async def get(self, kind: str, key: str) -> str:
        return str(await self._run(_GET, kind, key))

    async def keys(self, kind: str) -> list[str]:
        return str(await self._run(_KEYS, kind)).split()

    async def swap(self, kind: str, key: str, old: str, new: str, expires: float) -> bool:
        times = repr(expires), repr(self._reactor.seconds())
        outcome = await self._run(_SWAP, kind, key, old, new, *times, MAX_RECORDS)
        if outcome < 0:
            raise ProtocolError(BUSY, _FULL)
        return bool(outcome)

    async def close(self) -> None:
        pass

    async def _run(self, script: str, kind: str, *arguments: Any) -> Any:
        prefix = f"{self._redis.address.prefix}:sign-in:{kind}"
        keys = f"{prefix}:expiry", f"{prefix}:data"
        return await self._redis.command("EVAL", script, len(keys), *keys, *arguments)
