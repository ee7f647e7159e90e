"""Mounting into a server that is serving, and unmounting: one toolset's trouble stays its own."""

from twisted.logger import formatEvent, globalLogPublisher

from twisted_mcp import Toolset
from twisted_mcp._toolset.registry import Registry

from ..support.wire import textOf
from .case import HANDSHAKE, INVALID_PARAMS, FeatureCase, methodsOf


class MountCase(FeatureCase):
    def setUp(self):
        super().setUp()
        self.events, self.logged = [], []
        globalLogPublisher.addObserver(self.logged.append)
        self.addCleanup(globalLogPublisher.removeObserver, self.logged.append)
        self.tools.tool(lambda: "ran", name="t")
        self.wire = self.connect(drainTimeout=10)
        self.wire.call("t")

    def toolset(self, name, slow=False):
        """It has a tool of its own name, and one that waits. With `slow`, its start waits too."""
        toolset = Toolset(name)
        toolset.tool(lambda: name, name=name)
        toolset.tool(lambda: self.pending(f"{name} call"), name=f"{name}Waits")
        if slow:
            toolset.startup(lambda: self.pending(name))
        toolset.startup(lambda: self.events.append(f"+{name}"))
        toolset.shutdown(lambda: self.events.append(f"-{name}"))
        return toolset

    def logLines(self):
        return [formatEvent(event) for event in self.logged]


class LateMounts(MountCase):
    def test_one_that_hangs_delays_only_its_own_entries(self):
        self.tools.mount(self.toolset("stuck", slow=True))
        self.tools.mount(self.toolset("next"))
        waiting = self.wire.startCall("stuck")
        self.assertEqual([textOf(self.wire.call(name)) for name in ("t", "next")], ["ran", "next"])
        self.assertIn("stuck", self.names(self.wire))
        self.assertEqual(self.wire.error("tools/call", name="other")["code"], INVALID_PARAMS)
        self.assertIsNone(self.wire.reply(waiting))
        self.pending.finish("stuck")
        self.assertEqual(textOf(self.wire.reply(waiting)["result"]), "stuck")

    def test_the_log_names_what_is_waited_for_less_and_less_often(self):
        stuck = Toolset()

        @stuck.startup
        def dial():
            return self.pending()

        self.tools.mount(stuck)
        self.wire.clock.pump([1] * 25)
        self.assertEqual(
            [line.rpartition("after ")[2] for line in self.logLines() if "dial" in line],
            ["5 s", "10 s", "20 s"],
        )

    def test_a_call_that_waited_for_a_start_that_failed_is_answered(self):
        self.tools.mount(self.toolset("broken", slow=True))
        waiting = self.wire.startCall("broken")
        self.pending.started["broken"].errback(KeyError())
        self.assertIn("unknown", self.wire.reply(waiting)["error"]["message"])
        self.assertEqual((self.names(self.wire), self.events), (["t"], []))
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_one_that_fails_is_named_and_tried_once_whatever_its_prefixes(self):
        broken = self.toolset("broken", slow=True)
        self.tools.mount(broken, "a")
        self.tools.mount(broken, "b")
        first = self.pending.started["broken"]
        first.errback(KeyError())
        self.assertIs(self.pending.started["broken"], first)
        self.assertIn("Unmounting broken, which failed to start", self.logLines())
        self.assertEqual((self.names(self.wire), len(self.flushLoggedErrors())), (["t"], 1))

    def test_a_child_that_hangs_or_fails_does_not_harm_a_parent_that_is_starting(self):
        self.tools.mount(parent := self.toolset("parent", slow=True))
        parent.mount(self.toolset("child", slow=True))
        self.pending.finish("parent")
        self.assertEqual(textOf(self.wire.call("parent")), "parent")
        self.pending.started["child"].errback(KeyError())
        self.assertEqual(self.names(self.wire), ["t", "parent", "parentWaits"])
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_a_child_is_not_used_before_its_parent_has_started(self):
        self.tools.mount(parent := self.toolset("parent", slow=True))
        parent.mount(self.toolset("child"))
        id = self.wire.startCall("child")
        self.assertIsNone(self.wire.reply(id))
        self.pending.finish("parent")
        self.assertEqual(textOf(self.wire.reply(id)["result"]), "child")

    def test_a_name_that_a_hook_may_yet_declare_waits_but_not_for_long(self):
        late = self.toolset("late", slow=True)
        late.startup(lambda: late.tool(lambda: "found", name="more"))
        self.tools.mount(late, "x")
        early = self.wire.startCall("x_more")
        self.assertIsNone(self.wire.reply(early))
        self.wire.clock.advance(5)
        self.assertIn("unknown", self.wire.reply(early)["error"]["message"])
        self.pending.finish("late")
        self.assertEqual(textOf(self.wire.call("x_more")), "found")

    def test_its_listing_is_left_out_until_it_has_started_and_then_announced(self):
        late = self.toolset("late", slow=True)
        late.resource("late://{name}", name="any", listing=lambda: ["late://a"])(lambda name: name)
        self.tools.mount(late)
        self.watch(self.wire)
        self.assertEqual(self.wire.result("resources/list")["resources"], [])
        self.wire.read()
        self.pending.finish("late")
        self.assertEqual(methodsOf(self.wire.read()), ["notifications/resources/list_changed"])
        self.assertEqual(len(self.wire.result("resources/list")["resources"]), 1)

    def test_a_mount_looks_at_no_toolset_that_was_there_before(self):
        for number in range(20):
            self.tools.mount(Toolset(), f"p{number}")
        walked, family = [], Registry.family
        self.patch(Registry, "family", lambda registry: walked.append(1) or family(registry))
        self.tools.mount(Toolset())
        self.assertLessEqual(len(walked), 2)


class Unmounting(MountCase):
    def test_its_entries_go_under_every_prefix_and_clients_are_told(self):
        part = self.toolset("part")
        self.tools.mount(part, "a")
        self.tools.mount(part, "b")
        self.watch(self.wire)
        self.wire.read()
        self.tools.unmount(part)
        self.assertEqual(methodsOf(self.wire.read()), ["notifications/tools/list_changed"])
        self.assertEqual((self.names(self.wire), self.events), (["t"], ["+part", "-part"]))

    def test_its_calls_finish_before_its_shut_down_hooks_run(self):
        self.tools.mount(part := self.toolset("part"))
        id = self.wire.startCall("partWaits")
        self.tools.unmount(part)
        self.assertEqual(self.events, ["+part"])
        self.pending.finish("part call")
        self.assertEqual(textOf(self.wire.reply(id)["result"]), "done")
        self.assertEqual(self.events, ["+part", "-part"])

    def test_a_call_that_outlasts_the_drain_is_stopped_and_told_why(self):
        self.tools.mount(part := self.toolset("part"))
        id = self.wire.startCall("partWaits")
        self.tools.unmount(part)
        self.wire.clock.advance(10)
        self.assertIn("unmounted", textOf(self.wire.reply(id)["result"]))
        self.assertEqual((self.pending.cancelled, self.events), (["part call"], ["+part", "-part"]))

    def test_mounting_it_again_during_the_drain_spares_its_calls(self):
        self.tools.mount(part := self.toolset("part"))
        id = self.wire.startCall("partWaits")
        self.tools.unmount(part)
        self.tools.mount(part)
        self.wire.clock.advance(60)
        self.assertEqual((self.wire.reply(id), self.events), (None, ["+part"]))

    def test_a_second_unmount_waits_for_the_calls_that_came_after_the_first(self):
        part = self.toolset("part")
        part.tool(lambda: self.pending("later"), name="later")
        for name in ("partWaits", "later"):
            self.tools.mount(part)
            self.wire.startCall(name)
            self.tools.unmount(part)
        self.pending.finish("part call")
        self.assertEqual(self.events, ["+part"])
        self.pending.finish("later")
        self.assertEqual(self.events, ["+part", "-part"])

    def test_a_handler_that_unmounts_its_own_toolset_ends_before_the_hooks_run(self):
        part = self.toolset("part")
        part.tool(lambda: self.tools.unmount(part) or self.pending("quit"), name="quit")
        self.tools.mount(part)
        self.wire.startCall("quit")
        self.wire.clock.advance(1)
        self.assertEqual(self.events, ["+part"])
        self.pending.finish("quit")
        self.assertEqual(self.events, ["+part", "-part"])

    def test_toolsets_stop_in_the_reverse_of_the_order_in_which_they_started(self):
        self.tools.mount(parent := self.toolset("parent"))
        parent.mount(self.toolset("child"))
        self.tools.unmount(parent)
        self.assertEqual(self.events, ["+parent", "+child", "-child", "-parent"])

    def test_a_start_that_hangs_is_cancelled(self):
        self.tools.mount(stuck := self.toolset("stuck", slow=True))
        id = self.wire.startCall("stuck")
        self.tools.unmount(stuck)
        self.assertIn("unknown", self.wire.reply(id)["error"]["message"])
        self.assertEqual((self.pending.cancelled, self.events), (["stuck"], []))

    def test_one_that_is_still_mounted_elsewhere_goes_on(self):
        part, other = self.toolset("part"), Toolset()
        other.mount(part)
        self.tools.mount(part)
        self.tools.mount(other, "o")
        self.tools.unmount(part)
        self.assertEqual((textOf(self.wire.call("o_part")), self.events), ("part", ["+part"]))

    def test_mounting_it_again_starts_it_again_once_it_has_stopped(self):
        part = self.toolset("part")
        part.shutdown(lambda: self.pending("stop"))
        self.tools.mount(part)
        self.tools.unmount(part)
        self.tools.mount(part)
        id = self.wire.startCall("part")
        self.assertIsNone(self.wire.reply(id))
        self.pending.finish("stop")
        self.assertEqual(textOf(self.wire.reply(id)["result"]), "part")
        self.assertEqual(self.events, ["+part", "-part", "+part"])
        self.tools.unmount(part)
        self.pending.finish("stop")

    def test_one_that_is_not_mounted_is_named(self):
        error = self.assertRaises(KeyError, self.tools.unmount, Toolset("stranger"))
        self.assertIn("stranger", str(error))


class UnmountingAfterHandshake(Unmounting):
    revision = HANDSHAKE
