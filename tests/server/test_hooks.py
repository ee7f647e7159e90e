"""Start-up and shut-down hooks."""

import gc
from functools import partial

from twisted.internet.defer import Deferred, TimeoutError
from twisted.internet.task import Clock

from twisted_mcp import Call, Server, Toolset

from ..support.wire import initializeParams, textOf
from .case import BUSY, HANDSHAKE, INTERNAL_ERROR, FeatureCase


class Hooks(FeatureCase):
    def setUp(self):
        super().setUp()
        self.events = []
        self.tools.tool(lambda: "ran", name="t")

    def recording(self, name, toolset=None):
        toolset = toolset or Toolset()
        toolset.startup(lambda: self.events.append(f"+{name}"))
        toolset.shutdown(lambda: self.events.append(f"-{name}"))
        return toolset

    def test_each_runs_once_inner_first_and_in_reverse_at_the_end(self):
        inner = self.recording("inner")
        self.recording("outer", self.tools).mount(inner, "a")
        self.tools.mount(inner, "b")
        wire = self.connect()
        wire.call("t")
        self.connect(wire.server).call("t")
        wire.server.close()
        wire.server.close()
        self.assertEqual(self.events, ["+inner", "+outer", "-outer", "-inner"])

    def test_requests_wait_for_start_up_in_order_and_can_be_cancelled(self):
        self.tools.startup(lambda: self.pending())
        wire = self.connect()
        first, cancelled, last = (wire.startCall("t") for _ in range(3))
        wire.cancel(cancelled)
        self.assertEqual((wire.read(), self.pending.cancelled), ([], []))
        self.pending.finish()
        self.assertEqual([reply["id"] for reply in wire.read()], [first, last])

    def test_initialize_waits_too(self):
        self.tools.startup(lambda: self.pending())
        wire = self.connect()
        wire.revision = HANDSHAKE
        id = wire.start("initialize", **initializeParams(HANDSHAKE))
        self.assertIsNone(wire.reply(id))
        self.pending.finish()
        self.assertEqual(wire.reply(id)["result"]["protocolVersion"], HANDSHAKE)

    def test_shut_down_follows_the_drain(self):
        self.recording("it", self.tools).tool(lambda: self.pending(), name="slow")
        wire = self.connect()
        wire.startCall("slow")
        closed = wire.server.close(30)
        self.assertEqual(self.events, ["+it"])
        self.pending.finish()
        self.successResultOf(closed)
        self.assertEqual(self.events, ["+it", "-it"])

    def test_a_failed_start_serves_nothing_and_stops_only_what_started(self):
        @self.tools.startup
        def failing():
            self.tools.mount(Toolset())
            raise KeyError("secret")

        self.recording("outer", self.tools).mount(self.recording("inner"))
        wire = self.connect()
        for _ in range(2):
            error = wire.error("tools/list")
            self.assertEqual(error["code"], INTERNAL_ERROR)
            self.assertNotIn("secret", error["message"])
            self.tools.mount(Toolset())
        wire.server.close()
        self.assertEqual(self.events, ["+inner", "-inner"])
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_closing_cancels_a_start_that_hangs(self):
        self.tools.startup(lambda: self.pending())
        wire = self.connect()
        id = wire.startCall("t")
        self.successResultOf(wire.server.close())
        self.assertEqual((wire.reply(id)["error"]["code"], self.pending.cancelled), (BUSY, ["it"]))

    def test_a_shut_down_hook_that_fails_or_hangs_stops_no_other(self):
        self.recording("it", self.tools).shutdown(lambda: 1 / 0)
        self.tools.shutdown(lambda: self.pending())
        wire = self.connect()
        wire.call("t")
        closed = wire.server.close(5)
        self.assertNoResult(closed)
        wire.clock.advance(5)
        self.successResultOf(closed)
        self.assertEqual((self.events, self.pending.cancelled), (["+it", "-it"], ["it"]))
        self.assertEqual(len(self.flushLoggedErrors()), 2)

    def test_each_shut_down_hook_has_its_own_time_and_a_later_close_hurries_them(self):
        for name in ("last", "second", "first"):
            self.tools.shutdown(partial(self.pending, name))
        wire = self.connect()
        wire.call("t")
        closed = wire.server.close(30)
        wire.clock.pump([30, 29])
        self.pending.finish("second")
        self.assertEqual(self.pending.cancelled, ["first"])
        wire.server.close()
        wire.clock.advance(2)
        self.successResultOf(closed)
        self.assertEqual(self.pending.cancelled, ["first", "last"])
        self.assertEqual(len(self.flushLoggedErrors(TimeoutError)), 2)

    def test_a_start_that_is_dropped_half_way_runs_no_further_hook(self):
        self.tools.startup(lambda: Deferred())
        self.recording("after", self.tools)
        Server(self.tools, reactor=Clock()).startService()
        # Collecting the server throws GeneratorExit into the coroutines of its start.
        gc.collect()
        self.assertEqual((self.events, self.flushLoggedErrors()), ([], []))

    def test_a_hook_may_mount_a_toolset_with_hooks(self):
        self.tools.startup(lambda: self.tools.mount(self.recording("more")))
        self.connect().call("t")
        self.assertEqual(self.events, ["+more"])

    def mountLate(self):
        wire, late = self.connect(), Toolset()
        wire.call("t")
        late.startup(lambda: self.pending())
        late.tool(lambda: "ready", name="late")
        self.tools.mount(late)
        return wire

    def test_a_toolset_that_is_mounted_late_is_not_called_before_it_has_started(self):
        wire = self.mountLate()
        id = wire.startCall("late")
        self.assertIsNone(wire.reply(id))
        self.pending.finish()
        self.assertEqual(textOf(wire.reply(id)["result"]), "ready")

    def test_a_late_toolset_that_cannot_start_is_unmounted_and_the_rest_go_on(self):
        wire = self.mountLate()
        self.tools.mount(self.recording("next"))
        self.pending.started["it"].errback(KeyError())
        self.assertEqual((self.names(wire), self.events), (["t"], ["+next"]))
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_a_waiting_request_may_itself_mount_a_slow_toolset(self):
        late = Toolset()
        late.startup(lambda: self.pending("late"))
        self.tools.startup(lambda: self.pending())
        self.tools.tool(lambda: self.tools.mount(late), name="mount")
        wire = self.connect()
        first, second = wire.startCall("mount"), wire.startCall("t")
        self.pending.finish()
        self.assertEqual([reply["id"] for reply in wire.read()], [first, second])
        self.assertEqual(list(self.pending.started), ["it", "late"])

    def test_a_hook_takes_no_arguments(self):
        def withCall(call: Call): ...

        self.assertRaises(TypeError, self.tools.startup, withCall)
        self.assertRaises(TypeError, self.tools.shutdown, lambda pool: None)
