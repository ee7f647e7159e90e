"""The bus and the store of tasks, over one link."""

from collections.abc import Callable, Mapping
from typing import Any

from zope.interface import implementer

from ..interfaces import IBus, ITaskStore
from .redisconnection import RedisConnection

# Each script is atomic. Its KEYS hold, by task id, the due times, the versions and the data.
_ADD = """
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[4]) then return 0 end
redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
redis.call('HSET', KEYS[2], ARGV[1], 1)
redis.call('ZADD', KEYS[1], ARGV[3], ARGV[1])
return 1
"""
_GET = """
local version = redis.call('HGET', KEYS[2], ARGV[1])
if not version then return '' end
local due = redis.call('ZSCORE', KEYS[1], ARGV[1])
return version .. ' ' .. due .. ' ' .. redis.call('HGET', KEYS[3], ARGV[1])
"""
_REPLACE = """
if redis.call('HGET', KEYS[2], ARGV[1]) ~= ARGV[2] then return 0 end
if ARGV[3] == '' then
    redis.call('HDEL', KEYS[3], ARGV[1])
    redis.call('HDEL', KEYS[2], ARGV[1])
    redis.call('ZREM', KEYS[1], ARGV[1])
else
    redis.call('HSET', KEYS[3], ARGV[1], ARGV[3])
    redis.call('HINCRBY', KEYS[2], ARGV[1], 1)
    redis.call('ZADD', KEYS[1], ARGV[4], ARGV[1])
end
return 1
"""
_RENEW = """
local stale = {}
for index = 2, #ARGV, 2 do
    if redis.call('HGET', KEYS[2], ARGV[index]) == ARGV[index + 1] then
        redis.call('ZADD', KEYS[1], ARGV[1], ARGV[index])
    else
        table.insert(stale, ARGV[index])
    end
end
return table.concat(stale, ' ')
"""
_OVERDUE = """
return table.concat(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2]), ' ')
"""


@implementer(IBus)
class RedisBus:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link

    def connect(self, receive: Callable[[bytes], object], missed: Callable[[], object]) -> None:
        self._link.onEvent, self._link.onReconnected = receive, missed

    async def publish(self, event: bytes) -> None:
        await self._link.command("PUBLISH", self._link.channel, event)

    def disconnect(self) -> None:
        pass


@implementer(ITaskStore)
class RedisStore:
    def __init__(self, link: RedisConnection) -> None:
        self._link = link
        self._keys = [f"{link.address.prefix}:tasks:{part}" for part in ("due", "version", "data")]

    def open(self) -> None:
        pass

    def close(self) -> None:
        pass

    async def add(self, id: str, data: bytes, due: float, limit: int) -> bool:
        return bool(await self._run(_ADD, id, data, repr(due), limit))

    async def get(self, id: str) -> tuple[int, bytes, float] | None:
        found = await self._run(_GET, id)
        if not found:
            return None
        version, due, data = found.split(" ", 2)
        return int(version), data.encode(), float(due)

    async def replace(self, id: str, version: int, data: bytes | None, due: float) -> bool:
        return bool(await self._run(_REPLACE, id, version, data or b"", repr(due)))

    async def renew(self, versions: Mapping[str, int], due: float) -> list[str]:
        pairs = [each for pair in versions.items() for each in pair]
        return str(await self._run(_RENEW, repr(due), *pairs)).split()

    async def overdue(self, now: float, limit: int) -> list[str]:
        return str(await self._run(_OVERDUE, repr(now), limit)).split()

    async def _run(self, script: str, *arguments: Any) -> Any:
        return await self._link.command("EVAL", script, len(self._keys), *self._keys, *arguments)
