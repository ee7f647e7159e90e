"""What is charged to the budget, and how slots are shared out."""

import gc
import tempfile
import tracemalloc

from twisted.internet.defer import Deferred
from twisted.internet.task import Clock

from twisted_mcp import Call, Server

from ...support.leftovers import heldBy
from ...support.wire import callLine, textOf
from ..case import BUSY, HANDSHAKE, FeatureCase, accept

KB, MB = 1000, 10**6


class BudgetCase(FeatureCase):
    def setUp(self):
        super().setUp()
        self.waiting, self.cancelled = [], []

        @self.tools.tool
        def wait(data: object = None, tag: str = "") -> Deferred[str]:
            self.waiting.append((tag, Deferred(lambda _: self.cancelled.append(tag))))
            return self.waiting[-1][1]

        @self.tools.tool
        def fill(size: int = 0, data: str = "") -> str:
            return "x" * size

    def clients(self, count, **settings):
        self.server = Server(self.tools, reactor=Clock(), **{"maxPendingBytes": MB} | settings)
        return [self.connect(self.server) for _ in range(count)]

    def held(self):
        return heldBy(self.server)["bytes"]

    def errorsOf(self, wire):
        return [each["error"] for each in wire.read() if "error" in each]


class Requests(BudgetCase):
    def test_a_decoded_message_counts_by_its_memory_and_not_by_its_text(self):
        [wire] = self.clients(1, maxPendingBytes=100 * MB)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for data in ("x" * 100_000, [{}] * 25_000, [1.5] * 20_000, [{"a": ["bc"]}] * 8000):
            used, held = tracemalloc.get_traced_memory()[0], self.held()
            wire.startCall("wait", data=data)
            used, held = tracemalloc.get_traced_memory()[0] - used, self.held() - held
            self.assertTrue(0.5 < held / used < 3, (held, used))

    def test_arguments_that_a_handler_has_tied_into_a_cycle_can_be_weighed(self):
        @self.tools.tool
        def tie(tree: dict) -> Deferred[str]:
            tree["parents"] = [tree, tree]
            tree["leaves"] += [tree["leaves"]] * 2
            return self.pending()

        [wire] = self.clients(1)
        id = wire.startCall("tie", tree={"leaves": [1] * 1000})
        self.pending.finish()
        self.assertEqual(textOf(wire.reply(id)["result"]), "done")

    def test_what_is_no_longer_charged_is_freed_without_the_garbage_collector(self):
        [wire] = self.clients(1, maxPendingBytes=100 * MB, maxPerClient=1)
        gc.disable()
        self.addCleanup(gc.enable)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for _ in range(5):
            running, queued = (wire.startCall("wait", data="x" * MB) for _ in range(2))
            wire.cancel(queued)
            wire.cancel(running)
            wire.startCall("wait", data="x" * MB)
            self.waiting[-1][1].callback("")
        self.assertLess(tracemalloc.get_traced_memory()[0], MB)

    def test_a_cancelled_handler_that_goes_on_is_charged_until_it_ends(self):
        @self.tools.tool
        async def stubborn(data: str) -> None:
            await self.pending().addErrback(lambda _: self.pending("again"))

        [wire] = self.clients(1)
        wire.cancel(wire.startCall("stubborn", data="x" * 400 * KB))
        self.assertGreater(self.held(), 400 * KB)
        id = wire.startCall("fill", data="x" * 10 * KB)
        self.assertIsNone(wire.reply(id))
        self.pending.finish("again")
        wire.clock.advance(0)
        self.assertEqual(("result" in wire.reply(id), self.held()), (True, 0))

    def test_one_message_that_outweighs_the_budget_holds_up_only_its_own_client(self):
        heavy, other = self.clients(2)
        first, second = (heavy.startCall("wait", data=[[]] * 30_000) for _ in range(2))
        self.assertEqual(len(textOf(other.call("fill", size=100 * KB, data="x" * KB))), 100 * KB)
        self.assertEqual(len(self.waiting), 1)
        for index, id in enumerate((first, second)):
            self.waiting[index][1].callback("done")
            heavy.clock.advance(0)
            self.assertEqual(textOf(heavy.reply(id)["result"]), "done")

    def test_a_second_such_message_waits_and_leaves_room_for_others(self):
        *heavy, other = self.clients(3)
        for wire in heavy:
            wire.startCall("wait", data=[[]] * 30_000)
        self.assertEqual(len(self.waiting), 1)
        self.assertEqual(textOf(other.call("fill", size=1, data="x" * 100 * KB)), "x")

    def test_subscriptions_that_carry_much_give_way_to_calls(self):
        *listeners, other = self.clients(4)
        for wire in listeners:
            wire.start("subscriptions/listen", notifications={}, _meta={"a": "x" * 200 * KB})
        id = other.startCall("fill", data="x" * 100 * KB)
        self.assertIsNone(other.reply(id))
        other.clock.pump([1] * 9)
        self.assertIn("result", other.reply(id))

    def test_a_client_whose_share_is_full_can_still_list(self):
        [wire] = self.clients(1, maxPendingBytes=10 * MB)
        wire.startCall("wait", data="x" * 6 * MB)
        self.assertIn("fill", self.names(wire))

    def test_a_cancellation_is_not_stuck_for_ever_behind_requests_that_wait_for_it(self):
        [wire] = self.clients(1)
        running, *held = (wire.startCall("wait", data="x" * 300 * KB) for _ in range(3))
        wire.cancel(running)
        wire.clock.advance(29)
        self.assertEqual((wire.read(), self.cancelled), ([], []))
        wire.clock.advance(1)
        self.assertEqual([wire.reply(id)["error"]["code"] for id in held], [BUSY, BUSY])
        self.assertEqual((len(self.waiting), self.cancelled), (1, [""]))

    def test_a_request_that_waits_for_room_is_answered_when_the_server_closes(self):
        [wire] = self.clients(1, drainTimeout=0)
        running, held = (wire.startCall("wait", data="x" * 300 * KB) for _ in range(2))
        self.server.close()
        self.assertIn("may have run", wire.reply(running)["error"]["message"])
        self.assertEqual(wire.reply(held)["error"]["code"], BUSY)


class Lines(BudgetCase):
    def test_a_line_that_loses_its_room_is_answered_by_an_id_at_its_end(self):
        wire, *others = self.clients(4)
        for each in (wire, *others):
            each.write(b'{"method":"ping","params":{"id":1,"a":"' + b"x" * 200 * KB)
        wire.clock.pump([1] * 4)
        wire.write(b"x" * 200 * KB + b'","id":2},"jsonrpc":"2.0","i')
        wire.write(b'd":"last"}\r\n' + callLine(8, "fill", size=1))
        replies = wire.read()
        self.assertEqual([each["id"] for each in replies], ["last", 8])
        self.assertEqual(replies[0]["error"]["code"], BUSY)

    def test_a_long_line_that_stops_coming_is_skipped_and_a_short_one_may_be_typed(self):
        silent, typing = self.clients(2, requestTimeout=10)
        line = callLine(7, "fill", data="x" * 100 * KB)
        typing.write(line[:100])
        for at in range(0, 90 * KB, 30 * KB):
            silent.write(line[at : at + 30 * KB])
            silent.clock.advance(9)
        self.assertEqual(silent.read(), [])
        silent.clock.advance(1)
        self.assertIn("requestTimeout", silent.reply(7)["error"]["message"])
        typing.write(line[100:])
        self.assertIn("result", typing.reply(7))


class Replies(BudgetCase):
    def test_no_queued_call_starts_for_a_client_that_is_far_behind_and_no_result_is_lost(self):
        [slow] = self.clients(1, maxPerClient=20)
        slow.transport.stalled = True
        ids = [slow.startCall("wait") for _ in range(40)]
        for _, waiting in self.waiting[:20]:
            waiting.callback("x" * 100 * KB)
        self.assertLess(len(self.waiting), 30)
        slow.transport.stalled = False
        slow.transport.producer.resumeProducing()
        slow.clock.advance(0)
        for _, waiting in self.waiting[20:]:
            waiting.callback("")
        self.assertEqual(sorted(each["id"] for each in slow.read() if "result" in each), ids)

    def test_results_that_come_together_wait_on_the_disk_or_in_memory_if_there_is_none(self):
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for hasDisk in (True, False):
            self.patch(tempfile, "tempdir", None if hasDisk else self.mktemp())
            [slow], self.waiting = self.clients(1), []
            slow.transport.stalled = True
            ids = [slow.startCall("wait") for _ in range(10)]
            before = tracemalloc.get_traced_memory()[0]
            for digit, (_, waiting) in enumerate(self.waiting):
                waiting.callback(str(digit) * MB)
            self.assertEqual(tracemalloc.get_traced_memory()[0] - before < 4 * MB, hasDisk)
            slow.transport.stalled = False
            slow.transport.producer.resumeProducing()
            texts = [textOf(slow.reply(id)["result"]) for id in ids]
            self.assertTrue(texts == [str(digit) * MB for digit in range(10)])

    def test_silence_is_borne_while_nobody_waits(self):
        [wire] = self.clients(1)
        wire.transport.stalled = True
        wire.startCall("fill", size=100 * KB)
        wire.clock.pump([10] * 60)
        self.assertFalse(wire.transport.disconnected)

    def test_a_flood_of_bad_lines_waits_for_its_errors_to_be_read(self):
        [wire] = self.clients(1)
        wire.transport.stalled = True
        wire.write(b"x\n" * 60_000)
        self.assertEqual(wire.transport.producerState, "paused")
        self.assertLess(self.held(), MB)

    def test_a_client_that_has_closed_its_half_may_read_its_result_slowly(self):
        [wire] = self.clients(1)
        wire.transport.stalled = True
        id = wire.startCall("fill", size=MB)
        wire.protocol.readConnectionLost()
        while not wire.transport.disconnected:
            wire.clock.advance(7)
            wire.transport.producer.resumeProducing()
        self.assertEqual(len(textOf(wire.reply(id)["result"])), MB)

    def test_logs_that_wait_are_charged_and_take_only_room_that_is_spare(self):
        @self.tools.tool
        def chatter(call: Call) -> Deferred[str]:
            for _ in range(500):
                call.log("x" * 50 * KB)
            return self.pending()

        [wire] = self.clients(1, maxPendingBytes=16 * MB)
        wire.transport.stalled = True
        level = {"io.modelcontextprotocol/logLevel": "info"}
        id = wire.start("tools/call", name="chatter", _meta=level)
        self.assertTrue(1.9 * MB < self.held() < 2.1 * MB, self.held())
        self.pending.finish()
        wire.transport.stalled = False
        wire.transport.producer.resumeProducing()
        self.assertEqual(textOf(wire.reply(id)["result"]), "done")
        self.assertIn("log messages were dropped", wire.read()[-1]["params"]["data"])

    def test_a_reader_that_is_always_a_little_behind_is_charged_only_for_that(self):
        [wire] = self.clients(1)
        wire.transport.stalled = True
        wire.startCall("fill", size=100 * KB)
        for _ in range(50):
            wire.startCall("fill", size=100 * KB)
            wire.transport.producer.resumeProducing()
            self.assertLess(self.held(), 150 * KB)
        self.assertEqual(self.errorsOf(wire), [])

    def test_the_replies_that_a_batch_gathers_are_charged_and_the_calls_past_the_limit_are_not_run(
        self,
    ):
        self.revision = "2025-03-26"
        [wire] = self.clients(1)
        calls = [("wait", {})] + [("fill", {"size": 400 * KB})] * 5
        wire.send(
            [
                {"jsonrpc": "2.0", "id": f"b{id}", "method": "tools/call"}
                | {"params": {"name": name, "arguments": arguments}}
                for id, (name, arguments) in enumerate(calls)
            ]
        )
        self.assertTrue(0.8 * MB < self.held() < MB)
        self.waiting[0][1].callback("")
        codes = [each.get("error", {}).get("code") for each in wire.read()[0]]
        self.assertEqual(codes, [None, None, BUSY, BUSY, BUSY, None])


class Sessions(BudgetCase):
    revision = HANDSHAKE

    def test_answers_get_past_the_calls_that_fill_the_room_and_are_charged_to_them(self):
        @self.tools.tool
        async def interview(call: Call, data: str) -> str:
            await call.ask("Well?", str)
            return await self.pending()

        [wire] = self.clients(1)
        wire.startCall("interview", data="x" * 300 * KB)
        wire.answer(wire.read()[0], accept(value="x" * 100 * KB))
        self.assertGreater(self.held(), 400 * KB)
        self.pending.finish()

    def test_questions_and_sessions_that_hold_much_are_ended_for_others_and_small_ones_not(self):
        @self.tools.tool
        async def interview(call: Call, data: str) -> None:
            await call.ask("Well?", str)

        thinking, asked, watching, polite = self.clients(4)
        thinking.startCall("interview", data="x" * 10 * KB)
        for number in range(40):
            watching.start("resources/subscribe", uri=f"a:{number}".ljust(8000, "x"))
        id = asked.startCall("interview", data="x" * 245 * KB)
        waiting = polite.startCall("fill", data="x" * 200 * KB)
        polite.clock.pump([1] * 7)
        self.assertIsNone(polite.reply(waiting))
        polite.clock.pump([1] * 2)
        self.assertIn("result", polite.reply(waiting))
        self.assertIn("may have run", asked.reply(id)["error"]["message"])
        self.assertEqual((watching.transport.disconnected, self.errorsOf(thinking)), (True, []))

    def test_a_session_is_not_ended_for_what_it_watches_until_it_has_no_work(self):
        watching, other, polite = self.clients(3)
        id = watching.startCall("wait")
        for number in range(32):
            watching.result("resources/subscribe", uri=f"a:{number}".ljust(8000, "x"))
        other.startCall("wait", data="x" * 300 * KB)
        polite.startCall("fill", data="x" * 200 * KB)
        polite.clock.pump([1] * 30)
        self.waiting[0][1].callback("done")
        self.assertEqual(textOf(watching.reply(id)["result"]), "done")
        polite.clock.pump([1] * 12)
        self.assertTrue(watching.transport.disconnected)


class Slots(BudgetCase):
    def test_clients_that_wait_take_turns(self):
        greedy, polite = self.clients(2, maxConcurrent=1)
        for wire, tags in ((greedy, "aaaa"), (polite, "bb")):
            for tag in tags:
                wire.startCall("wait", tag=tag)
        for _, waiting in self.waiting:
            waiting.callback("")
        self.assertEqual("".join(tag for tag, _ in self.waiting), "aababa")

    def test_the_last_slots_and_places_in_the_queue_are_for_those_who_have_few(self):
        greedy, polite = self.clients(2, maxConcurrent=16, maxQueued=32)
        for _ in range(30):
            greedy.startCall("wait")
        self.assertEqual(len(self.waiting), 14)
        self.assertEqual(textOf(polite.call("fill", size=1)), "x")
        for wire in (self.connect(self.server), self.connect(self.server)):
            for _ in range(30):
                wire.startCall("wait")
        polite.startCall("wait")
        self.assertEqual((len(self.waiting), polite.read()), (16, []))
