"""Each limit, just under and just over."""

import gc
import tracemalloc

from twisted.internet.defer import Deferred

from twisted_mcp._http.sessions import WebSession

from ...support.leftovers import heldBy
from ...support.wire import initializeParams
from ..memory import BUSY, NOVEMBER, HTTPCase

CHUNKED = {"Content-Length": None, "Transfer-Encoding": "chunked"}


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def inChunks(client, size):
    """A whole request of `size` bytes, but for the chunk that ends it."""
    head, _, body = client.formatRequest("tools/list", headers=CHUNKED, size=size).partition(
        b"\r\n\r\n"
    )
    pieces = [chunk(body[at : at + 100]) for at in range(0, size, 100)]
    return client.connect().write(head + b"\r\n\r\n" + b"".join(pieces))


def countOf(kind):
    gc.collect()
    return sum(type(each) is kind for each in gc.get_objects())


class Bodies(HTTPCase):
    def test_a_body_may_reach_the_limit_and_not_pass_it(self):
        client = self.serve(maxLineBytes=1000)
        self.assertEqual(client.add(size=1000).text, "3")
        response = client.add(size=1001)
        self.assertRefused(response, 413, "1000 bytes (maxLineBytes")
        self.assertEqual((response.messages[0]["id"], response.closed), (2, True))

    def test_a_chunked_body_is_refused_as_it_passes_the_limit(self):
        client = self.serve(maxLineBytes=1000)
        self.assertEqual(inChunks(client, 1000).write(chunk(b"")).status, 200)
        response = inChunks(client, 1001)
        self.assertRefused(response, 413, "maxLineBytes")
        response.write(chunk(b""))
        self.wait(6)
        self.assertTrue(response.closed)
        self.assertEqual(response.raw.count(b"HTTP/1.1"), 1)

    def test_a_declared_length_is_refused_without_its_body(self):
        response = self.serve().send("POST", headers={"Content-Length": 2**40})
        self.wait(1)
        self.assertRefused(response, 413, "maxLineBytes")

    def test_a_sender_that_asks_first_is_not_told_to_continue(self):
        headers = {"Content-Length": 2**40, "Expect": "100-continue"}
        response = self.serve().send("POST", headers=headers)
        self.assertRefused(response, 413, "maxLineBytes")
        self.assertEqual(response.raw.count(b"HTTP/1.1"), 1)

    def test_the_rest_of_a_refused_body_is_dropped_and_not_for_ever(self):
        response = self.serve().send("POST", headers={"Content-Length": 2**40})
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for _ in range(500):
            response.write(b"x" * 2**16)
        self.assertLess(tracemalloc.get_traced_memory()[1], 2**20)
        self.assertFalse(response.closed)
        self.wait(6)
        self.assertTrue(response.closed)


class Waiting(HTTPCase):
    def test_one_clients_uploads_that_wait_are_bounded_and_leave_room_for_anothers(self):
        client = self.serve(maxPendingBytes=10**6)
        start = client.formatRequest("tools/list", size=250_000)[:1000]
        uploads = [client.connect().write(start) for _ in range(259)]
        self.assertEqual([each.status for each in uploads], [None] * 257 + [503] * 2)
        self.assertEqual(self.client(host="127.0.0.2").add(size=200_000).text, "3")


class Strangers(HTTPCase):
    def test_their_heads_have_a_budget_of_their_own_and_lose_it_by_standing_still(self):
        client = self.serve(maxPendingBytes=4 * 10**6)
        heads = [client.connect().write(b"GET /" + b"x" * 90_000) for _ in range(10)]
        states = [each.socket.producerState for each in heads]
        self.assertEqual(states, ["producing"] * 6 + ["paused"] * 4)
        self.assertEqual(client.add(size=400_000).text, "3")
        self.wait(4)
        self.assertEqual([each.status for each in heads], [503] * 6 + [None] * 4)

    def test_a_body_that_authentication_reads_is_charged_until_its_request_ends(self):
        response = self.serve(authenticate=lambda request: Deferred()).add(size=60_000)
        self.assertGreater(heldBy(self.server)["bytes"], 60_000)
        response.disconnect()
        self.assertEqual(heldBy(self.server)["bytes"], 0)


class Connections(HTTPCase):
    def test_one_too_many_is_refused_while_the_others_have_work(self):
        client = self.serve(maxConnections=2)
        first, _ = client.call("wait"), client.call("wait")
        refused = client.add()
        self.assertRefused(refused, 503, "maxConnections")
        self.assertEqual((refused.messages[0]["id"], refused.headers["retry-after"]), (3, "1"))
        self.assertRefused(client.send("GET"), 503, "maxConnections")
        silent = client.connect()
        first.disconnect()
        self.assertEqual(client.add().text, "3")
        self.wait(2)
        self.assertTrue(silent.closed)

    def test_a_caller_takes_the_place_of_the_idle_and_then_of_those_that_only_listen(self):
        client = self.serve(maxConnections=4)
        others = [client.listen(), client.add(), client.connect(), client.connect().write(b"PO")]
        for count, place in enumerate((1, 2, 3, 0), 1):
            self.assertFalse(others[place].closed)
            self.client(host=f"127.0.1.{count}").call("wait")
            self.wait(2)
            self.assertEqual((len(self.desk.waiting), others[place].closed), (count, True))
        self.assertIn("result", others[0].messages[-1])

    def test_one_caller_leaves_a_quarter_for_the_others(self):
        client = self.serve(maxConnections=8)
        calls = [client.call("wait") for _ in range(8)]
        self.assertEqual([each.status for each in calls], [None] * 6 + [503] * 2)
        self.assertEqual(self.client(host="127.0.0.2").add().text, "3")

    def test_one_stream_too_many_is_refused_until_another_closes(self):
        client = self.serve(maxSubscriptions=2)
        first, second = client.listen(), client.listen()
        self.assertTrue(second.isStream)
        for late in self.eras():
            self.assertRefused(late.listen(), 503, "maxSubscriptions")
        first.disconnect()
        self.assertTrue(client.listen().isStream)

    def test_abandoned_sessions_leave_room_for_streams(self):
        client = self.serve(maxSubscriptions=10)
        for _ in range(20):
            self.client().initialize()
        self.assertTrue(client.listen().isStream)

    def test_a_call_that_cannot_be_queued_is_told_to_retry(self):
        self.serve(maxConcurrent=1, maxQueued=0).call("wait")
        responses = [client.call("wait") for client in self.eras()]
        self.assertEqual([each.error["code"] for each in responses], [BUSY, BUSY])
        self.assertEqual([each.status for each in responses], [503, 200])

    def test_an_idle_connection_is_closed_gently(self):
        client = self.serve()
        unused, used = client.connect(), client.add()
        self.wait(75)
        self.assertFalse(unused.closed or used.closed)
        self.wait(1)
        self.assertTrue(unused.closed and used.closed)
        self.assertFalse(used.socket.aborted)

    def test_keep_alive_says_how_long_an_idle_connection_is_kept(self):
        for seconds in (2, 620):
            client = self.serve(keepAlive=seconds)
            unused, used, busy = client.connect(), client.add(), client.call("wait")
            self.wait(seconds)
            self.assertFalse(unused.closed or used.closed)
            self.wait(1)
            self.assertEqual((unused.closed, used.closed, busy.closed), (True, True, False))
            busy.disconnect()


class SlowPeers(HTTPCase):
    def trickle(self, client, seconds):
        data, connection = client.formatRequest("tools/list"), client.connect()
        connection.write(data[:-seconds])
        for byte in data[-seconds:]:
            self.wait(1)
            if not connection.closed:
                connection.write(bytes([byte]))
        return connection

    def test_a_request_must_arrive_in_time_however_it_trickles(self):
        client = self.serve(requestTimeout=10)
        self.assertEqual(self.trickle(client, 10).status, 200)
        for seconds in (11, 300):
            late = self.trickle(client, seconds)
            self.assertRefused(late, 408, "requestTimeout")
            self.assertTrue(late.closed)

    def test_half_a_request_line_is_dropped(self):
        connection = self.serve(requestTimeout=10).connect().write(b"PO")
        self.wait(11)
        self.assertTrue(connection.closed)

    def test_a_large_body_that_keeps_coming_gets_more_time(self):
        client = self.serve(requestTimeout=2)
        data, connection = client.formatRequest("tools/list", size=2**20), client.connect()
        for at in range(0, len(data), 2**16):
            self.wait(1)
            connection.write(data[at : at + 2**16])
        self.assertEqual(connection.status, 200)

    def stalledCall(self, client):
        response = client.call("wait")
        response.socket.stalled = True
        return response, self.desk.calls[-1]

    def test_progress_is_held_back_while_the_reader_is_behind(self):
        response, call = self.stalledCall(self.serve())
        for done in range(1, 1001):
            call.progress(done, message="x" * 10_000)
            self.clock.advance(0.05)
        response.socket.stalled = False
        self.assertLess(len(response.catchUp() + response.catchUp()), 400_000)
        self.wait(1)
        self.assertIn(b'"progress":1000', response.raw)
        self.wait(100)
        self.assertFalse(response.closed)

    def test_a_reader_that_stays_behind_is_dropped_and_its_call_cancelled(self):
        response, call = self.stalledCall(self.serve())
        call.progress(1, message="x" * 100_000)
        self.wait(59)
        self.assertFalse(response.closed)
        self.wait(1)
        self.assertTrue(response.socket.aborted and call.cancelled)

    def test_a_peer_that_asks_and_never_reads_is_not_answered_further(self):
        client = self.serve()
        request = client.formatRequest("tools/call", {"name": "fill", "arguments": {"size": 10**5}})
        connection = client.connect()
        connection.socket.stalled = True
        connection.write(request * 3)
        self.assertEqual(connection.socket.producerState, "paused")
        answers = [connection.catchUp().count(b"HTTP/1.1 200") for _ in range(4)]
        self.assertEqual(answers, [1, 1, 1, 0])
        self.assertEqual(connection.socket.producerState, "producing")

    def test_a_drain_leaves_time_to_read_a_large_answer_but_no_more_than_it_has(self):
        connection = (client := self.serve()).connect()
        connection.socket.stalled = True
        fill = {"name": "fill", "arguments": {"size": 10**7}}
        connection.write(client.formatRequest("tools/call", fill))
        self.service.stopService()
        self.wait(29)
        self.assertFalse(connection.socket.aborted)
        self.wait(3)
        self.assertTrue(connection.socket.aborted)

    def test_an_answer_that_is_never_read_is_given_up_whatever_keep_alive_is(self):
        for keepAlive in (2, 620):
            self.neverRead(self.serve(keepAlive=keepAlive))

    def test_a_short_keep_alive_leaves_time_to_read_an_answer_that_did_not_fill_the_transport(self):
        self.neverRead(self.serve(keepAlive=2), size=10**4)

    def neverRead(self, client, size=10**5):
        connection = client.connect()
        connection.socket.stalled = True
        fill = {"name": "fill", "arguments": {"size": size}}
        connection.write(client.formatRequest("tools/call", fill))
        self.wait(70)
        self.assertFalse(connection.socket.aborted)
        self.wait(20)
        self.assertTrue(connection.socket.aborted)


class Memory(HTTPCase):
    def test_10000_initialize_posts_leave_nothing(self):
        client = self.serve()
        client.revision = NOVEMBER
        request = client.formatRequest("initialize", initializeParams(NOVEMBER))
        connection = client.connect().write(request)
        gc.collect()
        before = len(gc.get_objects())
        for _ in range(10_000):
            self.assertIn(b"Mcp-Session-Id", connection.catchUp())
            connection.write(request)
        gc.collect()
        self.assertLess(len(gc.get_objects()) - before, 1000)

    def test_of_10000_used_sessions_few_are_kept_and_all_still_work(self):
        first = self.serve(maxSessions=50).initialize()
        listening = self.client().initialize().listen()
        before = countOf(WebSession)
        client = self.client()
        client.revision = NOVEMBER
        request = client.formatRequest("initialize", initializeParams(NOVEMBER))
        used = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
        connection = client.connect()
        for _ in range(10_000):
            ticket = connection.write(request).headers["mcp-session-id"]
            connection.write(client.format("POST", used, {"Mcp-Session-Id": ticket})).catchUp()
        self.assertLessEqual(countOf(WebSession) - before, 50)
        self.assertEqual(first.add().text, "3")
        self.server.notifyToolsChanged()
        self.assertEqual(len(listening.notices), 1)

    def test_an_idle_session_is_forgotten_after_an_hour_and_leaves_no_timer(self):
        client = self.serve().initialize()
        self.wait(3660, step=60)
        self.assertEqual(self.clock.getDelayedCalls(), [])
        self.assertFalse(heldBy(self.server)["subscribers"])
        self.assertEqual(client.add().text, "3")

    def test_a_subscription_costs_under_40_kilobytes_and_a_notice_reaches_all(self):
        client = self.serve()
        client.listen()
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        streams = [client.listen() for _ in range(300)]
        self.assertLess(tracemalloc.get_traced_memory()[0] / len(streams), 40_000)
        tracemalloc.stop()
        self.server.notifyToolsChanged()
        self.assertEqual({len(each.notices) for each in streams}, {2})
