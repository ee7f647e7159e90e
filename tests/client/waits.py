"""Waiting on the real reactor for something that another process or connection does."""

from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.internet.task import deferLater

# A time limit that passes only when a test calls `expire`.
LONG = 7200


async def until(condition):
    from twisted.internet import reactor

    for _ in range(1500):
        if await maybeDeferred(condition):
            return
        await deferLater(reactor, 0.02)
    raise AssertionError("it did not happen in time")


def expire():
    """Ring the timers that were set for `LONG` seconds."""
    from twisted.internet import reactor

    due = reactor.seconds() + LONG
    calls = [each for each in reactor.getDelayedCalls() if due - 240 < each.getTime() <= due]
    assert calls, "no such timer is set"
    for each in calls:
        each.reset(0)


async def checkCancellation(client):
    """Cancel the server's `wait` tool once it has reported, and see its `waiters` go to none."""
    reported = Deferred()
    waiting = client.call("wait", progress=reported.callback)
    assert (await reported).message == "waiting"
    assert await client.call("waiters", returns=int) == 1
    waiting.cancel()
    assert (await waiting.addErrback(lambda failure: failure.type)) is CancelledError
    await until(lambda: client.call("waiters", returns=int).addCallback(lambda count: count == 0))
