"""What waits for room must not hold up what would make it, nor what needs next to none."""

import tempfile

from twisted_mcp import Call, Toolset

from ...http.memory import HTTPCase
from ...support.wire import textOf
from ..case import ASKABLE, BUSY, HANDSHAKE, accept
from .test_budget import KB, MB, BudgetCase

tools = Toolset("interviews")


@tools.tool
async def interview(call: Call, data: object) -> str:
    return await call.ask("Well?", str)


def retryOf(result, data, value="fine"):
    answers = {key: accept(value=value) for key in result["inputRequests"]}
    params = {"name": "interview", "arguments": {"data": data}, "inputResponses": answers}
    return params | {"requestState": result["requestState"]}


class OnAStream(BudgetCase):
    def setUp(self):
        super().setUp()
        self.tools.tool(interview)
        [self.wire] = self.clients(1)

    def answerAll(self, data, value="fine"):
        """What each call ends with, within a time in which nothing counts as standing still."""
        ends = []
        for _ in range(30):
            self.wire.clock.advance(0.25)
            for message in self.wire.read():
                if "method" in message:
                    self.wire.answer(message, accept(value=value))
                elif "error" in message:
                    ends.append(message["error"]["code"])
                elif "inputRequests" in message["result"]:
                    self.wire.start("tools/call", **retryOf(message["result"], data, value))
                else:
                    ends.append(textOf(message["result"]))
        return ends

    def pipeline(self, count):
        return [self.wire.startCall("interview", data="x" * 100 * KB) for _ in range(count)]

    def test_answers_pass_the_requests_that_wait_and_a_cancellation_finds_its_own(self):
        self.wire.cancel(self.pipeline(12)[8])
        self.assertEqual(self.answerAll("x" * 100 * KB), ["fine"] * 11)

    def test_a_short_request_passes_those_on_the_disk(self):
        self.pipeline(8)
        self.wire.clock.advance(0)
        self.assertEqual(textOf(self.wire.call("fill", size=1)), "x")

    def test_with_no_disk_new_requests_are_refused_and_no_call_that_has_begun_is_lost(self):
        self.patch(tempfile, "tempdir", self.mktemp())
        self.pipeline(8)
        self.assertEqual(self.answerAll("x" * 100 * KB), [BUSY] * 5 + ["fine"] * 3)

    def test_a_close_answers_each_request_that_waits_on_the_disk(self):
        ids = self.pipeline(8)
        self.wire.clock.advance(0)
        self.wire.protocol.connection.close()
        codes = [self.wire.reply(id)["error"]["code"] for id in ids[3:]]
        self.assertEqual(codes, [BUSY] * 5)

    def test_a_call_that_outweighs_the_budget_gets_its_answer(self):
        self.wire.startCall("interview", data=[[]] * 30_000)
        self.assertEqual(self.answerAll([[]] * 30_000, "y" * KB), ["y" * KB])

    def test_a_socket_is_not_closed_while_what_was_held_back_is_still_coming(self):
        for _ in range(4):
            self.wire.startCall("wait", data="x" * 100 * KB)
        self.wire.protocol.connection.close()
        for _ in range(4):
            self.wire.clock.advance(0.4)
            self.wire.write(b"x")
        transport = self.wire.transport
        self.assertEqual((transport.producerState, transport.disconnected), ("producing", False))
        self.wire.clock.advance(0.5)
        self.assertTrue(transport.disconnected)

    def test_a_reader_has_time_for_what_it_took_in_a_burst(self):
        transport = self.wire.transport
        transport.stalled = True
        self.wire.startCall("fill", size=10 * MB)
        for _ in range(10):
            transport.producer.resumeProducing()
        self.wire.clock.pump([1] * 28)
        self.assertFalse(transport.disconnected)
        self.wire.clock.pump([1] * 6)
        self.assertTrue(transport.disconnected)


class OnAStreamWithAHandshake(OnAStream):
    revision = HANDSHAKE


class FromOneAddress(HTTPCase):
    def setUp(self):
        super().setUp()
        self.caller = self.serve(tools, maxPendingBytes=MB)
        self.caller.capabilities = ASKABLE

    def test_every_large_call_that_asks_gets_its_retry_in(self):
        data, ends = "x" * 100 * KB, []
        waiting = [self.caller.call("interview", {"data": data}) for _ in range(12)]
        for _ in range(30):
            self.clock.advance(0.25)
            for each in [each for each in waiting if each.raw]:
                waiting.remove(each)
                if "inputRequests" in each.result:
                    waiting.append(self.caller.request("tools/call", retryOf(each.result, data)))
                else:
                    ends.append(each.text)
        self.assertEqual(ends, ["fine"] * 12)

    def test_a_call_is_kept_while_its_retry_arrives_and_not_once_that_has_stopped(self):
        data = "x" * 300 * KB
        for isWhole in (True, False):
            asked = self.caller.call("interview", {"data": data})
            waiting = self.caller.call("interview", {"data": "x" * 10 * KB})
            whole = self.caller.formatRequest("tools/call", retryOf(asked.result, data))
            retry = self.caller.connect()
            for at in range(0, len(whole) if isWhole else 240 * KB, 20 * KB):
                self.assertIsNone(waiting.status)
                retry.write(whole[at : at + 20 * KB])
                self.wait(1)
            if isWhole:
                self.assertEqual(retry.text, "fine")
            retry.disconnect()
            self.wait(2)
            self.assertIn("inputRequests", waiting.result)

    def test_a_small_call_passes_the_large_requests_of_its_own_client(self):
        self.caller.call("wait", size=300 * KB)
        self.assertEqual(self.caller.add(size=KB).text, "3")
        self.assertIsNone(self.caller.add(size=100 * KB).status)

    def test_a_short_answer_passes_the_downloads_of_its_own_client(self):
        slow = self.caller.connect()
        slow.socket.stalled = True
        params = {"name": "fill", "arguments": {"size": 4 * MB}}
        slow.write(self.caller.formatRequest("tools/call", params))
        self.assertEqual(self.caller.add().text, "3")
        self.assertIsNone(self.caller.call("fill", {"size": MB}).status)
        slow.disconnect()
