"""JSON is relayed as it came, and an entry chooses what is offered, to whom and for how long."""

import json

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.logger import capturedLogs, formatEvent

from twisted_mcp import Caller, ProtocolError, Server, Toolset
from twisted_mcp.client import ToolFailed
from twisted_mcp.gateway import Upstream
from twisted_mcp.testing import connect

from ..client.waits import LONG, expire
from . import odd
from .support import ERAS, ODD, OURS, PLAIN, begun, mounted, namesOf, textOf, until


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_what_we_would_not_write_passes_and_harms_nothing_else(revision):
    async with connect(mounted(ODD), clock=reactor, revision=revision) as client:
        listed = {each["name"]: each for each in (await client.request("tools/list"))["tools"]}
        assert listed["up_a/b"] == odd.TOOLS[0] | {"name": "up_a/b"}
        assert listed["up_marked"]["inputSchema"]["properties"] == {"a": {}}
        assert listed["up_bare"] == {"name": "up_bare", "inputSchema": {"type": "object"}}
        # The earlier revisions have no schema for an array, and their hosts would drop the list.
        assert ("outputSchema" in listed["up_rows"]) == (revision == ERAS[0])
        rows = await client.request("tools/call", {"name": "up_rows"})
        assert rows.get("structuredContent") == [1] or rows["content"][0]["text"] == "[1]"

        raw = await client.request("tools/call", {"name": "up_a/b"})
        assert raw["_meta"]["a/b"] == 1
        assert all(raw[name] == odd.RAW[name] for name in ("content", "isError", "x-vendor"))
        sent = {"name": "up_pid", "arguments": {"x": None}, "_meta": {"a/b": 2}, "more": 3}
        echoed = json.loads((await client.request("tools/call", sent))["content"][0]["text"])[1]
        assert isinstance(echoed["_meta"].pop("progressToken"), int)
        assert echoed == sent | {"name": "pid"}

        for uri in ("tree:/a/b", "far:away", "never:listed"):
            assert [each.data for each in await client.read(uri)] == ["a", "b"]
        assert await client.complete("path", template="tree:{/path*}") == []


@ensureDeferred
async def test_a_clash_costs_only_that_entry_and_our_own_toolsets_combine():
    tools = Toolset()
    tools.tool(lambda: "local", name="pid")
    tools.mount(Upstream("odd", ODD))
    tools.mount(Upstream("ours", OURS), "ours")
    async with connect(tools, clock=reactor) as client:
        assert await textOf(client, "ours_add", a=1, b=1) == "2"
        assert {"pid", "rows"} <= set(await namesOf(client))
        assert await textOf(client, "pid") == "local"
        assert [each["uri"] for each in await client.resources()].count("note://today") == 1
        # With two upstreams that have resources, it is shown to neither.
        with pytest.raises(ProtocolError, match="no such resource"):
            await client.read("never:listed")


@ensureDeferred
async def test_tools_are_chosen_and_scopes_guard_even_what_is_not_listed():
    tools = Toolset()
    tools.mount(Upstream("odd", ODD, tools=["a/b", "*r*", "!marked"], scopes=["a"]), scopes=["b"])
    server = Server(tools, reactor=reactor)
    allowed, other = (connect(server, caller=Caller("ann", each)) for each in ("a b", "a"))
    assert await namesOf(allowed) == ["a/b", "rows", "bare"]
    with pytest.raises(ProtocolError, match="unknown"):
        await allowed.call("pid")
    assert await allowed.read("never:listed") and not await other.tools()
    for refused in (other.call("rows"), other.read("never:listed"), other.read("tree:/a")):
        with pytest.raises(ProtocolError):
            await refused
    await server.close()


@ensureDeferred
async def test_a_timeout_cancels_upstream_and_middleware_sees_every_request():
    seen = []

    def record(request, proceed):
        seen.append(request.method)
        return proceed(request)

    async with connect(mounted(OURS, timeout=LONG), clock=reactor, middleware=[record]) as client:
        [hanging] = await begun(client, "up_hang")
        expire()
        with pytest.raises(ToolFailed, match='"up_hang" timed out'):
            await hanging
        assert await until(lambda: textOf(client, "up_history")) == "cancelled"
        await client.complete("name", prompt="up_greeting")
    assert {"tools/call", "completion/complete"} <= set(seen)


@ensureDeferred
async def test_an_item_that_cannot_be_named_costs_no_other():
    async with connect(mounted(ODD), clock=reactor) as client:
        assert await namesOf(client) == ["up_a/b", "up_rows", "up_bare", "up_marked", "up_pid"]
        [resource] = await client.resources()
        assert resource["uri"] == "note://today" and resource["name"]


@pytest.mark.parametrize("shared", [True, False])
@ensureDeferred
async def test_a_tool_that_needs_roots_is_listed_unless_the_upstream_is_shared(shared):
    async with connect(mounted(PLAIN, shared=shared), clock=reactor, roots=[]) as client:
        await client.call("up_release")
        assert ("up_where" in await namesOf(client)) != shared


@ensureDeferred
async def test_a_chosen_name_that_matches_no_tool_is_reported_once():
    with capturedLogs() as events:
        upstream = mounted(OURS, tools=["gr*", "pid", "ad", "!up_pid"])
        async with connect(upstream, clock=reactor) as client:
            await client.call("up_grow")
            assert await namesOf(client) == ["up_grow"]
    [warning] = [text for text in map(formatEvent, events) if "no tool" in text]
    assert warning == 'up has no tool that matches "ad"'
