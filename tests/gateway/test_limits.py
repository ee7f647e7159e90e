"""A relayed call has the slots, the timeout and the end of any other."""

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.task import deferLater

from twisted_mcp import ProtocolError, Server, Toolset
from twisted_mcp.client import ToolFailed
from twisted_mcp.gateway import Upstream
from twisted_mcp.testing import connect

from ..client.waits import LONG, expire
from .support import ERAS, OURS, begun, cancel, mounted, textOf


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("end", ["cancel", "timeout"])
@ensureDeferred
async def test_a_call_holds_its_slot_until_it_ends_and_others_queue(revision, end):
    tools = mounted(OURS, revision=revision, timeout=LONG if end == "timeout" else None)
    async with connect(tools, clock=reactor, timeout=30, maxConcurrent=1, maxQueued=1) as client:
        [hanging] = await begun(client, "up_hang")
        sums = []
        queued = client.call("up_add", {"a": 1, "b": 2}).addCallback(sums.append)
        with pytest.raises(ProtocolError, match="1 calls are running"):
            await client.call("up_pid")
        await deferLater(reactor, 0.1)
        assert sums == []
        if end == "cancel":
            cancel(hanging)
        else:
            expire()
            with pytest.raises(ToolFailed, match=f'tool "up_hang" timed out after {LONG} s'):
                await hanging
        await queued
        assert [sums[0].text, await textOf(client, "up_history")] == ["3", "cancelled"]


@ensureDeferred
async def test_unmounting_lets_a_call_end_and_stops_one_that_takes_too_long():
    tools, upstream = Toolset(), Upstream("up", OURS)
    tools.mount(upstream)
    async with connect(tools, clock=reactor, timeout=30, drainTimeout=LONG) as client:
        [hanging] = await begun(client, "hang")
        napping = client.call("nap", {"seconds": 0.2})
        await client.call("pid")
        tools.unmount(upstream)
        assert (await napping).text == "rested"
        expire()
        with pytest.raises(ToolFailed, match=f"stopped {LONG} s after its toolset was unmounted"):
            await hanging


@ensureDeferred
async def test_a_call_that_is_cancelled_while_its_upstream_starts_is_never_sent(tmp_path):
    server, trail = Server(mounted(OURS), reactor=reactor), tmp_path / "trail"
    ann, bob = (connect(server, caller=name) for name in ("ann", "bob"))
    await ann.call("up_pid")
    napping = bob.call("up_nap", {"seconds": 0, "trail": str(trail)})
    await deferLater(reactor, 0.02)
    cancel(napping)
    await bob.call("up_nap", {"seconds": 0.1})
    assert not trail.exists()
    await server.close()
