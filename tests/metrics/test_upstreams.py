"""The metrics of upstreams that a program mounts, and of the calls that are relayed to them."""

import sys
from contextlib import suppress

import pytest_twisted
from twisted.internet import reactor
from twisted.logger import capturedLogs, formatEvent

from twisted_mcp import Server, Toolset
from twisted_mcp.client import ToolFailed
from twisted_mcp.gateway import Upstream
from twisted_mcp.testing import connect

from ..gateway.support import ERAS, PLAIN, keeper, until
from .scraping import MetricsPort

QUESTION = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}}


@pytest_twisted.async_yield_fixture()
async def served():
    """A toolset to mount in, a client of it, and a way to scrape."""
    tools, port = Toolset(), MetricsPort()
    server = Server(tools, reactor=reactor, metrics=port)
    client = connect(server, caller="ann", answers=lambda question: True, tasks=False)
    await client.tools()
    yield tools, client, port.scrape
    await client.close()
    await server.close()


@pytest_twisted.ensureDeferred
async def test_series_come_and_go_with_an_upstream_and_are_one_for_one_name(served):
    tools, client, scrape = served
    assert scrape().upstreams("up") == {}
    first, second = (Upstream('a "b"', keeper(ERAS[0]), shared=True) for _ in range(2))
    tools.mount(first, "one"), tools.mount(first, "again"), tools.mount(second, "two")
    await client.call("one_recall"), await client.call("two_recall")
    assert scrape().text.count("\nmcp_upstream_up{") == 1
    assert scrape().upstreams("up") == {'a "b"': 1}
    assert scrape().upstreams("children") == {'a "b"': 2}
    assert scrape().calls == {"one_recall ok": 1, "two_recall ok": 1}
    tools.unmount(first), tools.unmount(second)
    await until(lambda: not scrape().upstreams("up"))
    assert scrape().calls == {}


@pytest_twisted.ensureDeferred
async def test_an_upstreams_question_in_either_era_leaves_one_call(served):
    tools, client, scrape = served
    tools.mount(Upstream("new", keeper(ERAS[0])), "new")
    tools.mount(Upstream("old", keeper(ERAS[1])), "old")
    for name in ("new_ask", "old_ask"):
        await client.call(name, {"value": {"method": "elicitation/create", "params": QUESTION}})
    assert len(client.questions) == 2
    assert scrape().calls == {"new_ask ok": 1, "old_ask ok": 1}


@pytest_twisted.ensureDeferred
async def test_a_tool_that_only_one_callers_child_lists_is_no_label(served):
    tools, client, scrape = served
    tools.mount(Upstream("up", keeper(ERAS[0])), "up")
    await client.call("up_grow", {"text": "private"})
    await until(lambda: client.tools().addCallback(lambda it: "up_private" in str(it)))
    await client.call("up_private")
    assert scrape().calls == {"up_grow ok": 1, "(other) ok": 1}


@pytest_twisted.ensureDeferred
async def test_an_upstream_that_is_slow_is_told_from_one_that_is_lost(served):
    tools, client, scrape = served
    tools.mount(Upstream("slow", PLAIN, timeout=0.1, shared=True), "slow")
    tools.mount(Upstream("lost", keeper(ERAS[0]), shared=True), "lost")
    with suppress(ToolFailed):
        await client.call("slow_hold")
    with suppress(ToolFailed):
        # It has no such parameter, and dies of that.
        await client.call("lost_recall", {"unknown": 1})
    assert scrape().calls == {"slow_hold timeout": 1, "lost_recall unavailable": 1}


@pytest_twisted.ensureDeferred
async def test_an_upstream_that_keeps_dying_is_down_and_is_reported_once(served):
    tools, _, scrape = served
    dying = [sys.executable, "-S", "-c", "import os, sys; sys.exit(f'pid {os.getpid()}')"]
    with capturedLogs() as events:
        tools.mount(Upstream("dying", dying), "up")
        # Each attempt starts it twice, once for each era.
        await until(lambda: len({it["line"] for it in events if "line" in it}) > 4)
    # The log is shared with what other tests began.
    said = [each for each in map(formatEvent, events) if "dying" in each]
    assert sum("cannot be reached" in each for each in said) == 1
    assert scrape().upstreams("up") == {"dying": 0}
