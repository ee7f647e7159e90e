"""Start-up hooks that are generators or context managers."""

from contextlib import asynccontextmanager, contextmanager

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.defer import Deferred, inlineCallbacks, succeed
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import ProtocolError, Toolset
from twisted_mcp.testing import connect


class Lifespans(SynchronousTestCase):
    def setUp(self):
        self.tools, self.steps = Toolset(), []

    def lifespan(self, name=""):
        def life():
            self.steps.append(f"open{name}")
            yield
            self.steps.append(f"close{name}")

        return life

    def test_a_generator_under_inline_callbacks_is_no_lifespan(self):
        self.tools.startup(inlineCallbacks(self.lifespan()))
        connect(self.tools)
        self.assertEqual(self.steps, ["open", "close"])

    def test_they_end_last_first_and_after_the_shut_down_hooks(self):
        self.tools.shutdown(lambda: self.steps.append("hook"))
        for name in "12":
            self.tools.startup(self.lifespan(name))
        connect(self.tools).close()
        self.assertEqual(self.steps, ["open1", "open2", "hook", "close2", "close1"])

    def test_a_start_that_fails_or_is_cancelled_ends_those_that_had_begun(self):
        gates = [Deferred(), Deferred()]
        self.tools.startup(self.lifespan())

        @self.tools.startup
        async def second():
            await gates[0]
            yield

        called = connect(self.tools).tools()
        gates.pop(0).errback(KeyError())
        self.failureResultOf(called, KeyError)
        self.flushLoggedErrors(KeyError)
        self.successResultOf(connect(self.tools).close())
        self.assertEqual(self.steps, ["open", "close"] * 2)

    def test_the_kit_fails_with_the_exception_of_a_hook_unless_it_is_to_mask(self):
        @self.tools.startup
        def life():
            yield
            raise KeyError()

        self.failureResultOf(connect(self.tools).close(), KeyError)
        self.successResultOf(connect(self.tools, unmask=False).close())
        self.tools.startup(lambda: 1 / 0)
        self.failureResultOf(connect(self.tools).tools(), ZeroDivisionError)
        self.failureResultOf(connect(self.tools, unmask=False).tools(), ProtocolError)
        self.assertEqual(len(self.flushLoggedErrors()), 6)


@pytest.mark.parametrize("option", ["plain", "blocking", "asyncio"])
@ensureDeferred
async def test_every_kind_is_entered_at_the_start_and_left_at_the_end(option):
    steps = []

    def plain():
        steps.append("open")
        yield
        steps.append("close")

    async def asynchronous():
        steps.append(await succeed("open"))
        yield
        steps.append(await succeed("close"))

    managers = contextmanager(plain), asynccontextmanager(asynchronous)
    for hook in (plain, asynchronous, *managers, lambda: managers[0](), managers[0]()):
        steps.clear()
        (tools := Toolset()).startup(
            hook, blocking=option == "blocking", asyncio=option == "asyncio"
        )
        async with connect(tools) as client:
            await client.tools()
            assert steps == ["open"]
        assert steps == ["open", "close"]
