import time

import pytest
from twisted.internet.interfaces import IReactorPluggableNameResolver
from twisted.internet.task import Clock, deferLater
from twisted.logger import capturedLogs, formatEvent
from zope.interface import implementer

from .issuer import Issuer


@implementer(IReactorPluggableNameResolver)
class Reactor(Clock):
    """The real reactor's network, with a clock for its time."""

    def __init__(self):
        from twisted.internet import reactor

        super().__init__()
        self.advance(time.time())
        self.real = reactor
        self.nameResolver, self.connectTCP = reactor.nameResolver, reactor.connectTCP

    def callLater(self, delay, *arguments, **keywords):
        # Connecting starts from a call that is due at once.
        return (super() if delay else self.real).callLater(delay, *arguments, **keywords)

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            await deferLater(self.real, 0.01)


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def clock():
    return Reactor()


@pytest.fixture
def logged():
    """Gives what has been logged above the level debug, an event a line."""

    def text():
        ours = [it for it in events if it["log_namespace"] == "twisted_mcp"]
        return "\n".join(formatEvent(it) for it in ours if it["log_level"].name != "debug")

    with capturedLogs() as events:
        yield text
