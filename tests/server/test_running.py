"""How handlers run: together, within limits, and until they are cancelled or time out."""

import asyncio
import sys
from contextvars import ContextVar
from itertools import count

from twisted.internet.defer import CancelledError, Deferred, inlineCallbacks, succeed
from twisted.logger import capturedLogs
from twisted.python.failure import Failure

from twisted_mcp import Call, ToolError, Toolset
from twisted_mcp._server.running import coroutines, timing
from twisted_mcp._server.running.timing import STALL_SECONDS

from ..support.systems import ASYNCIO_FLAG
from ..support.wire import textOf
from .case import BUSY, HANDSHAKE, INTERNAL_ERROR, FeatureCase


class RunningCase(FeatureCase):
    def setUp(self):
        super().setUp()
        self.tools.tool(lambda name, padding="": self.pending(name), name="wait")
        self.tools.tool(lambda: "quick", name="quick")

    def answered(self, wire):
        return [message["id"] for message in wire.read()]


class Handlers(RunningCase):
    def declareEveryKind(self, **options):
        async def coroutine():
            return await self.pending("coroutine")

        @inlineCallbacks
        def inline():
            return (yield self.pending("inline"))

        async def handing():
            return self.pending("handing")

        for function in (coroutine, inline, handing):
            self.tools.tool(function, **options)
        self.tools.tool(lambda: self.pending("deferred"), name="deferred", **options)
        return ["coroutine", "inline", "handing", "deferred"]

    def test_replies_leave_as_calls_finish(self):
        names, wire = self.declareEveryKind(), self.connect()
        ids = {name: wire.startCall(name) for name in names}
        for name in reversed(ids):
            self.pending.finish(name, name)
            [reply] = wire.read()
            self.assertEqual((reply["id"], textOf(reply["result"])), (ids[name], name))

    def test_cancellation_reaches_the_deferred_and_nothing_is_sent(self):
        names, wire = self.declareEveryKind(timeout=5), self.connect()
        for name in names:
            wire.cancel(wire.startCall(name))
        self.assertEqual(self.pending.cancelled, names)
        self.assertEqual((wire.read(), wire.clock.getDelayedCalls()), ([], []))

    def test_a_timeout_cancels_the_deferred_and_is_a_tool_error(self):
        names, wire = self.declareEveryKind(timeout=5), self.connect()
        for name in names:
            id = wire.startCall(name)
            wire.clock.advance(5)
            self.assertEqual(textOf(wire.reply(id)["result"]), f'tool "{name}" timed out after 5 s')
        self.assertEqual(self.pending.cancelled, names)

    def test_a_prompt_times_out_as_an_error(self):
        self.tools.prompt(lambda: self.pending(), name="p", timeout=1)
        wire = self.connect()
        id = wire.start("prompts/get", name="p")
        wire.clock.advance(1)
        self.assertEqual(wire.reply(id)["error"]["code"], INTERNAL_ERROR)

    def test_a_call_that_ends_in_time_leaves_no_timer(self):
        self.tools.tool(lambda: succeed("now"), name="now", timeout=5)
        self.tools.tool(lambda: self.pending(), name="later", timeout=5)
        wire = self.connect()
        wire.call("now")
        wire.startCall("later")
        self.pending.finish()
        self.assertEqual(wire.clock.getDelayedCalls(), [])

    def test_a_handler_that_swallows_its_timeout_keeps_its_slot_but_not_its_answer(self):
        seen = []

        @self.tools.tool(timeout=1)
        async def stubborn(call: Call):
            try:
                await self.pending("first")
            except CancelledError:
                seen.append(call.cancelled)
            return await self.pending("second")

        wire = self.connect(maxConcurrent=1)
        first, second = wire.startCall("stubborn"), wire.startCall("quick")
        wire.clock.advance(1)
        self.assertEqual((self.answered(wire), seen), ([first], [True]))
        self.pending.finish("second")
        self.assertEqual(self.answered(wire), [second])

    def test_a_failure_during_cancellation_is_logged_and_frees_the_slot(self):
        @self.tools.tool
        async def clumsy():
            try:
                await self.pending()
            finally:
                raise KeyError

        wire = self.connect(maxConcurrent=1)
        wire.cancel(wire.startCall("clumsy"))
        self.assertEqual(textOf(wire.call("quick")), "quick")
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_a_queued_handler_that_closes_its_own_server_is_cancelled(self):
        @self.tools.tool
        def closing():
            wire.server.close()
            return self.pending("closing")

        wire = self.connect(maxConcurrent=1)
        wire.startCall("wait", name="first")
        id = wire.startCall("closing")
        self.pending.finish("first")
        self.assertEqual(wire.reply(id)["error"]["code"], INTERNAL_ERROR)
        self.assertEqual(self.pending.cancelled, ["closing"])

    def test_a_handler_that_closes_its_own_server_after_a_wrapper_has_waited_is_cancelled(self):
        def plain():
            wire.server.close()
            return self.pending("plain")

        async def coroutine():
            wire.server.close()
            return await self.pending("coroutine")

        async def waiting(call, arguments, proceed):
            await self.pending("wrapper")
            return await proceed()

        inner = Toolset()
        inner.tool(plain)
        inner.tool(coroutine)
        self.tools.mount(inner, transform=lambda entry: entry.wrapped(waiting))
        for name in ("plain", "coroutine"):
            wire = self.connect()
            id = wire.startCall(name)
            self.pending.finish("wrapper")
            self.assertEqual(wire.reply(id)["error"]["code"], INTERNAL_ERROR)
        self.assertEqual(self.pending.cancelled, ["plain", "coroutine"])

    def test_a_returned_failure_is_a_failure(self):
        self.tools.tool(lambda: Failure(ToolError("no")), name="t")
        result = self.connect().call("t")
        self.assertEqual((result["isError"], textOf(result)), (True, "no"))

    def test_an_exit_is_a_tool_error_wherever_it_happens(self):
        async def later():
            sys.exit(await self.pending())

        self.tools.tool(later)
        self.tools.tool(lambda: sys.exit(), name="blocking", blocking=True)
        wire = self.connect()
        id = wire.startCall("later")
        self.pending.finish()
        self.assertTrue(wire.reply(id)["result"]["isError"])
        self.assertTrue(wire.call("blocking")["isError"])
        self.assertEqual(len(self.flushLoggedErrors(SystemExit)), 2)

    def test_a_blocking_handler_cannot_wait_for_the_reactor(self):
        self.tools.tool(lambda: Deferred(), name="t", blocking=True)
        self.assertIn("blocking=True", textOf(self.connect().call("t")))

    def test_asyncio_on_another_reactor_names_the_remedy(self):
        async def sleeping():
            await asyncio.sleep(1)

        async def yielding():
            await asyncio.sleep(0)

        self.tools.tool(sleeping)
        self.tools.tool(yielding)
        self.tools.tool(sleeping, name="opted", asyncio=True)
        for name in ("sleeping", "yielding", "opted"):
            self.assertRegex(textOf(self.connect().call(name)), f"asyncio=True.*{ASYNCIO_FLAG}")

    def test_a_handler_that_holds_the_reactor_is_named_once(self):
        async def resumed():
            await self.pending()

        self.tools.tool(resumed)
        self.tools.tool(lambda: "", name="threaded", blocking=True)
        wire = self.connect()
        for module in (timing, coroutines):
            self.patch(module, "STALL_SECONDS", STALL_SECONDS)
        with capturedLogs() as events:
            self.patch(timing, "perf_counter", lambda: 0)
            self.patch(coroutines, "perf_counter", lambda: 0)
            wire.startCall("resumed")
            wire.call("quick")
            self.assertEqual(events, [])
            self.patch(timing, "perf_counter", count().__next__)
            self.patch(coroutines, "perf_counter", count().__next__)
            self.pending.finish()
            for name in ("quick", "quick", "threaded"):
                wire.call(name)
        self.assertEqual([event["handler"] for event in events], ['tool "resumed"', 'tool "quick"'])
        self.assertIn("blocking=True", events[0]["log_format"])


class HandlersAfterHandshake(Handlers):
    revision = HANDSHAKE


class Limits(RunningCase):
    def assertBusy(self, wire, setting, **arguments):
        error = wire.error("tools/call", name="wait", arguments={"name": "refused", **arguments})
        self.assertEqual(error["code"], BUSY)
        self.assertIn(setting, error["message"])
        self.assertNotIn("refused", self.pending.started)

    def test_one_slot_makes_calls_sequential(self):
        wire = self.connect(maxConcurrent=1)
        ids = [wire.startCall("wait", name="a"), wire.startCall("quick")]
        wire.startCall("wait", name="b")
        self.assertEqual((list(self.pending.started), wire.read()), (["a"], []))
        self.pending.finish("a")
        self.assertEqual((list(self.pending.started), self.answered(wire)), (["a", "b"], ids))

    def test_a_long_queue_of_quick_calls_does_not_overflow_the_stack(self):
        wire = self.connect(maxConcurrent=1)
        ids = [wire.startCall("wait", name="a"), *(wire.startCall("quick") for _ in range(1200))]
        self.pending.finish("a")
        self.assertEqual(self.answered(wire), ids)

    def test_a_full_queue_is_busy_until_a_cancellation_makes_room(self):
        wire = self.connect(maxConcurrent=1, maxQueued=1)
        wire.startCall("wait", name="a")
        queued = wire.startCall("wait", name="cancelled")
        self.assertBusy(wire, "maxQueued")
        wire.cancel(queued)
        wire.startCall("wait", name="b")
        self.pending.finish("a")
        self.assertEqual(list(self.pending.started), ["a", "b"])

    def test_lists_are_served_while_calls_wait(self):
        wire = self.connect(maxConcurrent=1, maxQueued=0)
        wire.startCall("wait", name="a")
        self.assertEqual(self.names(wire), ["wait", "quick"])

    def test_one_client_cannot_take_every_slot(self):
        greedy = self.connect(maxConcurrent=3, maxPerClient=2, maxQueued=2)
        for name in "abc":
            greedy.startCall("wait", name=name)
        self.assertBusy(greedy, "maxPerClient")
        self.connect(greedy.server).startCall("wait", name="other")
        self.assertEqual(list(self.pending.started), ["a", "b", "other"])

    def test_a_client_that_leaves_frees_its_slots_and_starts_nothing(self):
        leaving = self.connect(maxConcurrent=1, maxPerClient=2)
        for name in "abc":
            leaving.startCall("wait", name=name)
        self.connect(leaving.server).startCall("wait", name="other")
        leaving.disconnect()
        self.assertEqual(list(self.pending.started), ["a", "other"])
        self.assertEqual(self.pending.cancelled, ["a"])

    def test_time_in_the_queue_does_not_count_against_a_timeout(self):
        self.tools.tool(lambda: self.pending("timed"), name="timed", timeout=5)
        wire = self.connect(maxConcurrent=1)
        wire.startCall("wait", name="a")
        id = wire.startCall("timed")
        wire.clock.advance(60)
        self.pending.finish("a")
        wire.clock.advance(4)
        self.assertIsNone(wire.reply(id))

    def test_a_queued_call_keeps_its_own_context(self):
        variable = ContextVar("variable")

        async def mark(request, proceed):
            variable.set(request.id)
            return await proceed(request)

        self.tools.tool(lambda: str(variable.get()), name="mine")
        wire = self.connect(maxConcurrent=1, middleware=[mark])
        wire.startCall("wait", name="a")
        id = wire.startCall("mine")
        self.pending.finish("a")
        self.assertEqual(textOf(wire.reply(id)["result"]), str(id))


class LimitsAfterHandshake(Limits):
    revision = HANDSHAKE
