"""Different servers on one Redis, store or bus share nothing, and releases of one server do."""

import json

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock
from twisted.logger import capturedLogs

from twisted_mcp import Server, Toolset
from twisted_mcp.gateway import upstreams
from twisted_mcp.testing import connect

from ..extensions.tasks.case import CAPABLE, RECOVERY, TaskClient
from ..support.programs import ROOT
from ..support.redis import Redis
from .test_bus import Bus


def toolset(name=None, tools="report", file="shop.py"):
    made = Toolset(name)
    for each in tools.split():
        function = eval(compile("lambda: Deferred()", file, "eval"), {"Deferred": Deferred})
        made.tool(function, name=each, task="required")
    return made


def many(count):
    return " ".join(["report", *(f"tool{n}" for n in range(count))])


# How each of two servers is made, and whether they are the same one.
PAIRS = {
    "a copy": ({}, {}, True),
    "a new tool": ({}, {"tools": "report a b c"}, True),
    "many new tools": ({"tools": many(24)}, {"tools": many(100)}, True),
    "another folder": ({"file": "/1/shop.py"}, {"file": "/2/shop.py"}, True),
    "a first name": ({}, {"name": "shop"}, True),
    "a renamed tool": ({"name": "shop"}, {"name": "shop", "tools": "summary"}, True),
    "a moved file": ({"name": "shop"}, {"name": "shop", "file": "tools.py"}, True),
    "another name": ({"name": "shop"}, {"name": "bank"}, False),
    "other tools": ({}, {"tools": "pay"}, False),
    "one tool in common": ({"tools": "report buy"}, {"tools": "report pay"}, False),
    "another file": ({}, {"file": "bank.py"}, False),
    "only the name": ({"name": "mcp"}, {"name": "mcp", "tools": "pay", "file": "bank.py"}, False),
}
pairs = pytest.mark.parametrize(("first", "second", "isSame"), PAIRS.values(), ids=PAIRS)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture
def redis(running):
    running.command("FLUSHALL")
    return running


async def refusalOf(served, url, secret="shared"):
    """Why it does not start, or `None`."""
    with capturedLogs():
        client = connect(served, clock=reactor, redis=url, secrets=[secret])
        outcome = await client.prompts().addCallbacks(lambda _: None, lambda it: str(it.value))
        await client.close()
    return outcome


@pairs
@ensureDeferred
async def test_a_redis_with_no_prefix_is_one_servers(redis, first, second, isSame):
    assert await refusalOf(toolset(**first), redis.url) is None
    refusal = await refusalOf(toolset(**second), redis.url, "rotated")
    assert refusal is None if isSame else "add ?prefix=NAME" in refusal
    assert await refusalOf(toolset(**first), redis.url) is None


@ensureDeferred
async def test_a_server_whose_tools_come_from_a_hook_is_known_by_that(redis):
    def late(file):
        made = Toolset()
        made.startup(eval(compile("lambda: None", file, "eval")))
        return made

    assert [await refusalOf(late("shop.py"), redis.url) for _ in range(2)] == [None, None]
    for other in (late("bank.py"), toolset()):
        assert "in use by" in await refusalOf(other, redis.url)


@ensureDeferred
async def test_a_prefix_or_a_database_of_its_own_admits_a_server_and_the_default_can_be_taken(
    redis,
):
    shop, bank = toolset("shop"), toolset("bank")
    assert await refusalOf(shop, redis.url) is None
    for ending in ("/1", "?prefix=twisted", "?prefix=twisted_mcp:bank", "?prefix=twisted_mcp", ""):
        assert await refusalOf(bank, redis.url + ending) is None
    assert 'in use by the server "bank"' in await refusalOf(shop, redis.url)


@ensureDeferred
async def test_the_manuals_rights_are_enough_to_keep_another_server_out(redis):
    manual = (ROOT / "docs/reference/redis.md").read_text()
    [line] = [each for each in manual.splitlines() if "ACL SETUSER" in each]
    redis.command(*line.split())
    url = f"redis://mcp:PASSWORD@127.0.0.1:{redis.port}"
    assert await refusalOf(toolset("shop"), url) is None
    assert "in use by" in await refusalOf(toolset("bank"), url)


@ensureDeferred
async def test_a_claim_of_format_1_is_read(redis):
    redis.command("HSET", "twisted_mcp:server", "portrait", '[1,["shop"],"30787c22","",""]')
    assert "in use by" in await refusalOf(toolset("shop", "pay"), redis.url)
    assert await refusalOf(toolset("shop"), redis.url) is None


@pytest.mark.parametrize(
    ("file", "programs", "isSame"),
    [
        ("next/team.json", {"notes": "notes-2"}, True),
        ("renamed.json", {"notes": "notes-1", "wiki": "wiki"}, True),
        ("other/team.json", {"wiki": "wiki"}, False),
        ("other.json", {"notes": "other-notes"}, False),
    ],
)
@ensureDeferred
async def test_gateways_are_told_apart_by_their_files(redis, tmp_path, file, programs, isSame):
    def gateway(file, programs):
        entries = {key: {"command": str(tmp_path / each)} for key, each in programs.items()}
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(json.dumps({"mcpServers": entries}))
        return upstreams(tmp_path / file)

    assert await refusalOf(gateway("team.json", {"notes": "notes-1"}), redis.url) is None
    refusal = await refusalOf(gateway(file, programs), redis.url)
    assert refusal is None if isSame else "in use by an unnamed server" in refusal


def serve(served, **settings):
    server = Server(served, reactor=Clock(), **settings)
    server.startService()
    return TaskClient(server, capabilities=CAPABLE)


@pairs
def test_a_task_in_a_file_is_its_own_servers(tmp_path, first, second, isSame):
    near, far = (serve(toolset(**each), tasks=tmp_path / "db") for each in (first, second))
    id = near.begin("report")
    if not isSame:
        for method in ("tasks/get", "tasks/cancel"):
            assert "not this server's" in far.error(method, taskId=id)["message"]
    # The first one's clock stands still, so its lease lapses.
    far.server.reactor.pump([1] * RECOVERY)
    assert (far if isSame else near).status(id) == ("failed" if isSame else "working")
    for each in (near, far):
        each.server.close()
        each.server.reactor.advance(60)


@pairs
def test_a_notice_on_a_bus_is_its_own_servers(first, second, isSame):
    members = []
    with capturedLogs():
        near, far = (
            serve(toolset(**it), bus=Bus(members), secrets=["s"]) for it in (first, second)
        )
        far.start("subscriptions/listen", notifications={"toolsListChanged": True})
        far.read()
        near.server.notifyToolsChanged()
    for each in (near, far):
        each.server.reactor.advance(1)
    assert len(far.read()) == isSame
