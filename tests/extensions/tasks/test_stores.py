"""The contract of `ITaskStore`, on each of the three stores, with real threads and sockets."""

import pytest
import pytest_twisted
from twisted.internet.defer import gatherResults, maybeDeferred
from zope.interface.verify import verifyObject

from twisted_mcp._async.threads import Threads
from twisted_mcp._cluster import redis as cluster
from twisted_mcp._extensions.tasks.memory import MemoryStore
from twisted_mcp._extensions.tasks.redis import RedisStore
from twisted_mcp._extensions.tasks.sqlite import SQLiteStore
from twisted_mcp.interfaces import ITaskStore

from ...support.redis import Redis

NOW = 1798219417.123456


class Awaited:
    def __init__(self, store):
        self.store = store

    def __getattr__(self, name):
        return lambda *arguments: maybeDeferred(getattr(self.store, name), *arguments)


@pytest.fixture(params=["memory", "sqlite", "redis"])
def place(request, tmp_path):
    """A fixture of its own, since skipping from an asynchronous one stops the reactor."""
    if request.param == "redis":
        with Redis(tmp_path) as server:
            yield server
    else:
        yield request.param


@pytest_twisted.async_yield_fixture()
async def store(place, tmp_path):
    from twisted.internet import reactor

    if isinstance(place, Redis):
        threads = Threads(reactor, 1)
        link = cluster.Redis(place.url, reactor, threads)
        await link.start()
        threads.stop()
        store = Awaited(RedisStore(link))
    elif place == "sqlite":
        store = Awaited(SQLiteStore(tmp_path / "tasks.db", reactor))
    else:
        store = Awaited(MemoryStore())
    await store.open()
    yield store
    await store.close()
    if isinstance(place, Redis):
        link.stop()


@pytest_twisted.ensureDeferred
async def test_what_was_added_comes_back_exactly(store):
    assert verifyObject(ITaskStore, store.store)
    assert await store.get("0") is None
    for id, data in enumerate([b"007", b" a  b\r\n$-1\r\n", b"QUEUED", b"x" * 5_000_000]):
        assert await store.add(str(id), data, NOW, 10) is True
        assert await store.get(str(id)) == (1, data, NOW)


@pytest_twisted.ensureDeferred
async def test_the_limit_holds_under_a_rush_and_removal_makes_room(store):
    added = await gatherResults([store.add(str(id), b"a", NOW, 3) for id in range(10)])
    assert added == [True] * 3 + [False] * 7
    assert await store.get("3") is None
    assert await store.replace("0", 1, None, 0) is True
    assert await store.get("0") is None
    assert await store.add("new", b"a", NOW, 3) is True


@pytest_twisted.ensureDeferred
async def test_one_of_several_replacements_of_a_version_wins(store):
    await store.add("a", b"old", NOW, 10)
    won = await gatherResults([store.replace("a", 1, b"%d" % n, NOW + 1) for n in range(3)])
    assert won == [True, False, False]
    assert await store.replace("a", 1, None, 0) is False
    assert await store.get("a") == (2, b"0", NOW + 1)
    assert await store.replace("absent", 1, b"new", NOW) is False
    assert await store.get("absent") is None


@pytest_twisted.ensureDeferred
async def test_renewal_moves_only_the_due_time_of_current_versions(store):
    for id in "ab":
        await store.add(id, b"data", NOW, 10)
    assert await store.renew({}, NOW) == []
    assert await store.renew({"a": 1, "b": 2, "123": 1}, NOW + 5) == ["b", "123"]
    assert [await store.get(id) for id in "ab"] == [(1, b"data", NOW + 5), (1, b"data", NOW)]
    assert await store.overdue(NOW + 9, 10) in (["a", "b"], ["b", "a"])


@pytest_twisted.ensureDeferred
async def test_overdue_gives_what_is_due_up_to_its_limit(store):
    assert await store.overdue(NOW, 10) == []
    for id, due in {"past": NOW - 1, "now": NOW, "soon": NOW + 0.001}.items():
        await store.add(id, b"a", due, 10)
    assert sorted(await store.overdue(NOW, 10)) == ["now", "past"]
    assert len(await store.overdue(NOW, 1)) == 1


@pytest_twisted.ensureDeferred
async def test_many_operations_at_once_each_get_their_own_answer(store):
    count = 300
    await gatherResults([store.add(str(n), b"%d" % n * 500, n, count) for n in range(count)])
    found = await gatherResults([store.get(str(n)) for n in range(count)])
    assert found == [(1, b"%d" % n * 500, n) for n in range(count)]
