"""Waiting on the real reactor for something that another process or connection does."""

from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.internet.task import deferLater


async def until(condition):
    from twisted.internet import reactor

    for _ in range(1500):
        if await maybeDeferred(condition):
            return
        await deferLater(reactor, 0.02)
    raise AssertionError("it did not happen in time")


async def checkCancellation(client):
    """Cancel the server's `wait` tool once it has reported, and see its `waiters` go to none."""
    reported = Deferred()
    waiting = client.call("wait", progress=reported.callback)
    assert (await reported).message == "waiting"
    assert await client.call("waiters", returns=int) == 1
    waiting.cancel()
    assert (await waiting.addErrback(lambda failure: failure.type)) is CancelledError
    await until(lambda: client.call("waiters", returns=int).addCallback(lambda count: count == 0))
