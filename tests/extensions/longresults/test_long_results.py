"""A long result comes in parts that join to the whole, for its own caller alone."""

import json
import sqlite3

import pytest
from twisted.internet.task import Clock

from twisted_mcp import Caller, Embedded, Image, Result, Server, ToolError, Toolset
from twisted_mcp._app.server import assemblerOf
from twisted_mcp._extensions.longresults import shelf
from twisted_mcp.testing import connect

from ...cluster.test_bus import Bus
from ...gateway.clocked.world import TASK, said
from ...gateway.support import ERAS
from ...support.wire import Wire, textOf

CURSOR = "twisted-mcp/cursor"
LIMIT = 500
TEXT = "".join(f'{n} "é😀"\r\n' for n in range(300))
ROWS = [{"n": n} for n in range(300)]
WRITTEN = json.dumps(ROWS, separators=(",", ":"))
tools = Toolset()


@tools.tool
def text(size: int = len(TEXT)) -> str:
    return (TEXT * (size // len(TEXT) + 1))[:size]


@tools.tool
def rows(count: int = 300) -> list[dict[str, int]]:
    return ROWS[:count]


@tools.tool
def failing() -> str:
    raise ToolError(TEXT)


tools.tool(text, name="task", task="optional")
tools.tool(text, name="viewed", meta={"ui": {"resourceUri": "ui://a"}})
tools.tool(lambda: Result("Some rows.", {"rows": ROWS}), name="summary")
tools.tool(lambda: Result(TEXT, {"content": TEXT}), name="repeated")
tools.tool(lambda: Result(TEXT, {"count": 3}), name="counted")
tools.tool(lambda: ["a", Image(b"x" * 999, "image/png"), Embedded("a://b", TEXT)], name="mixed")


def now(deferred):
    outcomes = []
    deferred.addCallbacks(outcomes.append, lambda failure: outcomes.append(failure.value))
    return outcomes[0]


def readToEnd(result, read):
    whole = ""
    while True:
        texts = [each["text"] for each in result["content"] if each["type"] == "text"]
        assert len("\n".join(texts)) <= LIMIT and "structuredContent" not in result
        whole += texts[0]
        if (cursor := result.get("_meta", {}).get(CURSOR)) is None:
            return whole
        assert cursor in texts[1]
        result = read(cursor)


def reader(client, settle=now):
    return lambda cursor: settle(client.call("read_result", {"cursor": cursor})).raw


def cursorOf(client, size=2000):
    return now(client.call("text", {"size": size})).raw["_meta"][CURSOR]


def canRead(client, cursor):
    outcomes = []
    client.call("read_result", {"cursor": cursor}).addBoth(outcomes.append)
    if not outcomes:
        client.clock.pump([0.5] * 6)
    return "no such cursor" not in str(outcomes[0])


def charged(server):
    return assemblerOf(server).current().shares.budget.bytes


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    "name, whole",
    {
        "text": TEXT,
        "failing": TEXT,
        "rows": WRITTEN,
        "repeated": TEXT,
        "summary": f'Some rows.\n{{"rows":{WRITTEN}}}',
        "counted": TEXT + '\n{"count":3}',
        "mixed": f"a\na://b\n{TEXT}",
    }.items(),
    ids=lambda each: ascii(each[:8]),
)
def test_the_parts_join_to_the_whole(era, name, whole):
    wire = Wire(tools, era, maxResultChars=LIMIT)
    first = wire.call(name)
    assert readToEnd(first, lambda cursor: wire.call("read_result", cursor=cursor)) == whole
    assert first.get("isError", False) == (name == "failing")
    assert (first["content"][-1]["type"] == "image") == (name == "mixed")


def test_a_short_result_is_as_it_was_and_no_schema_is_promised():
    wire = Wire(tools, maxResultChars=LIMIT)
    assert wire.call("text", size=LIMIT)["content"] == [{"type": "text", "text": TEXT[:LIMIT]}]
    assert CURSOR in wire.call("text", size=LIMIT + 1)["_meta"]
    assert wire.call("rows", count=1)["structuredContent"] == {"result": ROWS[:1]}
    listed = {each["name"]: each for each in wire.result("tools/list")["tools"]}
    assert "outputSchema" not in listed["rows"]
    assert listed["read_result"]["annotations"] == {"readOnlyHint": True}


def test_a_view_gets_the_whole():
    views = {"extensions": {"io.modelcontextprotocol/ui": {}}}
    assert textOf(Wire(tools, capabilities=views, maxResultChars=LIMIT).call("viewed")) == TEXT
    assert CURSOR in Wire(tools, maxResultChars=LIMIT).call("viewed")["_meta"]


def test_behind_call_tool_no_view_is_shown_so_the_result_is_cut():
    views = {"extensions": {"io.modelcontextprotocol/ui": {}}}
    wire = Wire(tools, capabilities=views, maxResultChars=LIMIT, search=True)
    assert CURSOR in wire.call("call_tool", name="viewed")["_meta"]


@pytest.mark.parametrize("name", ["shop_rows", "rows"])
def test_a_view_gets_the_whole_by_either_name_of_its_tool(name):
    inner, outer = Toolset(), Toolset()
    inner.tool(lambda: TEXT, name="rows", meta={"ui": {"resourceUri": "ui://a"}})
    outer.mount(inner, "shop")
    views = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
    wire = Wire(outer, capabilities={"extensions": views}, maxResultChars=LIMIT)
    assert textOf(wire.call(name)) == TEXT


def test_a_task_keeps_the_whole_long_after_a_cursor_has_expired():
    follows = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    wire = Wire(tools, capabilities=follows, maxResultChars=LIMIT)
    id = wire.call("task")["taskId"]
    for _ in range(2):
        first = wire.result("tasks/get", taskId=id)["result"]
        assert readToEnd(first, lambda cursor: wire.call("read_result", cursor=cursor)) == TEXT
        wire.clock.advance(3600)


@pytest.mark.parametrize("isTask", [False, True])
def test_an_upstreams_result_is_cut_too(make, isTask):
    world = make(ERAS[0], settings={"maxResultChars": LIMIT})
    task = TASK | {"taskId": "t", "status": "completed", "result": said(TEXT)}
    made = TASK | {"taskId": "t", "status": "working", "resultType": "task"}
    world.handlers["tools/call"] = lambda *_: made if isTask else said(TEXT)
    world.handlers["tasks/get"] = lambda *_: task
    client = world.client("ann")
    first = world.result(client.call("who"), 2).raw
    assert readToEnd(first, reader(client, world.result)) == TEXT


@pytest.mark.parametrize("isElsewhere", [False, True])
def test_only_its_caller_reads_on_at_any_process(isElsewhere):
    clock, members = Clock(), []
    settings = {"reactor": clock, "maxResultChars": LIMIT, "secrets": ["shared"]}
    servers = [Server(tools, bus=Bus(members), **settings) for _ in range(2)]
    first = now(connect(servers[0], caller=Caller("ann", ["a"])).call("text")).raw
    there = servers[isElsewhere]
    for other in (Caller("bob", ["a"]), Caller("ann"), None):
        assert not canRead(connect(there, caller=other), first["_meta"][CURSOR])
    assert readToEnd(first, reader(connect(there, caller=Caller("ann", ["a", "b"])))) == TEXT


def test_with_no_caller_it_is_the_connections_and_ends_with_that():
    wire = Wire(tools, maxResultChars=LIMIT)
    cursor = wire.call("text")["_meta"][CURSOR]
    assert Wire(wire.server).call("read_result", cursor=cursor)["isError"]
    for bad in ("", "x", cursor + "99", cursor[:-1] + "0", cursor + "9" * 5000):
        assert "no such cursor" in textOf(wire.call("read_result", cursor=bad))
    assert charged(wire.server) > 0
    wire.disconnect()
    assert charged(wire.server) == 0 and wire.clock.getDelayedCalls() == []


def test_it_expires_ten_minutes_after_it_was_last_read():
    client = connect(tools, maxResultChars=LIMIT)
    idle, cursor = charged(client.server), cursorOf(client)
    for _ in range(2):
        client.clock.advance(599)
        assert canRead(client, cursor)
    client.clock.advance(600)
    assert not canRead(client, cursor) and charged(client.server) == idle


def test_a_greedy_caller_loses_its_own_oldest_and_never_waits():
    server = Server(tools, maxResultChars=LIMIT, maxPendingBytes=2**20)
    ann, bob = (connect(server, caller=name) for name in ("ann", "bob"))
    modest = cursorOf(ann)
    greedy = [cursorOf(bob, 50_000) for _ in range(30)]
    huge = cursorOf(bob, 2**21)
    assert 0 < charged(server) <= 2**17
    assert canRead(ann, modest) and canRead(bob, huge) and canRead(bob, greedy[-1])
    assert not canRead(bob, greedy[0])


def test_with_a_full_disk_the_result_is_sent_whole(monkeypatch):
    def small(*arguments, connect=sqlite3.connect, **options):
        (database := connect(*arguments, **options)).execute("PRAGMA max_page_count = 8")
        return database

    monkeypatch.setattr(shelf.sqlite3, "connect", small)
    wire = Wire(tools, maxResultChars=LIMIT)
    assert len(textOf(wire.call("text", size=10**5))) == 10**5
    assert CURSOR in wire.call("text")["_meta"]
