"""Closing, observing and bounding a server's streams."""

import gc

from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectionLost
from twisted.internet.task import Clock
from twisted.python.failure import Failure
from twisted.trial.unittest import SynchronousTestCase

from tests.support.wire import Wire, callLine, requestLine, textOf
from twisted_mcp import Caller, Server

from .memory import Desk


class ConnectionTests(SynchronousTestCase):
    def setUp(self):
        self.desk, self.clock, self.connections = Desk(), Clock(), []
        self.events = events = self.desk.events
        self.server = Server(self.desk.tools, reactor=self.clock, maxConnections=2)
        self.server.observe(
            connected=self.connections.append,
            failed=lambda connection, failure: events.append(failure.type),
            disconnected=lambda connection: events.append("disconnected"),
            closed=lambda: events.append("closed"),
        )
        self.wire = Wire(self.server)
        self.id = self.wire.startCall("wait")
        events.clear()

    def test_a_disconnect_cancels_only_its_own_calls(self):
        other = Wire(self.server)
        self.assertEqual(other.startCall("wait"), self.id)
        self.wire.disconnect()
        self.desk.waiting[1].callback("kept")
        self.assertEqual(self.events, ["cancelled", "disconnected"])
        self.assertEqual(textOf(other.reply(self.id)["result"]), "kept")

    def test_an_error_is_told_before_the_close(self):
        self.wire.protocol.connectionLost(Failure(ConnectionLost()))
        self.assertEqual(self.events, [ConnectionLost, "cancelled", "disconnected"])

    def test_the_servers_close_is_told_once_and_last(self):
        Wire(self.server)
        self.successResultOf(self.server.close())
        self.successResultOf(self.server.close())
        self.assertEqual(sorted(self.events[:3]), ["cancelled", "disconnected", "disconnected"])
        self.assertEqual(self.events[3:], ["stopped", "closed"])
        self.assertIn("shutting down", self.wire.reply(self.id)["error"]["message"])
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_draining_answers_open_calls_and_refuses_new_ones(self):
        closed = self.connections[0].close(drain=5)
        self.assertIn("shutting down", self.wire.error("tools/list")["message"])
        self.assertNoResult(closed)
        self.desk.waiting[0].callback("in time")
        self.successResultOf(closed)
        self.successResultOf(self.connections[0].whenClosed())
        self.assertEqual(textOf(self.wire.reply(self.id)["result"]), "in time")
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_draining_ends_at_its_deadline(self):
        closed = self.server.close(drain=5)
        self.clock.advance(5)
        self.successResultOf(closed)
        self.assertIn("error", self.wire.reply(self.id))

    def test_a_second_close_hurries_the_first(self):
        first = self.server.close(drain=500)
        self.server.close()
        self.successResultOf(first)
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_a_peer_that_reads_nothing_cannot_hold_up_the_close(self):
        self.wire.transport.loseConnection = lambda: None
        closed = self.server.close()
        self.assertNoResult(closed)
        self.clock.advance(2)
        self.successResultOf(closed)

    def test_a_failing_observer_stops_nothing(self):
        self.server.observe(disconnected=lambda connection: 1 / 0)
        self.successResultOf(self.server.close())
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)

    def test_a_newcomer_takes_the_place_of_the_longest_idle(self):
        self.wire.cancel(self.id)
        self.wire.clock.advance(1)
        second, third = Wire(self.server), Wire(self.server)
        self.assertIn("maxConnections", self.wire.read()[0]["error"]["message"])
        self.assertEqual(
            [each.transport.disconnected for each in (self.wire, second, third)], [1, 0, 0]
        )

    def test_a_connection_past_the_limit_is_told_and_closed_while_the_others_have_work(self):
        Wire(self.server).startCall("wait")
        third = Wire(self.server)
        self.assertIn("maxConnections", third.read()[0]["error"]["message"])
        self.assertTrue(third.transport.disconnected)
        self.wire.disconnect()
        self.assertEqual(textOf(Wire(self.server).call("echo", text="room")), "room")

    def test_a_closed_server_turns_connections_away(self):
        self.server.close()
        late = Wire(self.server)
        self.assertIn("shutting down", late.read()[0]["error"]["message"])
        self.assertTrue(late.transport.disconnected)

    def test_the_body_of_an_http_request_is_not_served(self):
        self.wire.write(
            b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n" + callLine(9, "echo", text="")
        )
        self.assertIn("not HTTP", self.wire.read()[0]["error"]["message"])
        self.assertEqual((self.desk.echoed, self.wire.transport.disconnected), ([], True))

    def test_a_connection_can_have_a_caller(self):
        self.wire.protocol.caller = Caller("ada")
        self.wire.startCall("wait")
        self.assertEqual(self.desk.calls[-1].caller.name, "ada")


class FlowTests(SynchronousTestCase):
    def test_work_stops_while_the_peer_is_not_reading(self):
        desk = Desk()
        wire = Wire(desk.tools, maxPendingBytes=16 * 2**20)
        wire.transport.producer.pauseProducing()
        wire.write(b"".join(callLine(id, "echo", text="x", times=2**20) for id in range(20)))
        self.assertEqual((len(desk.echoed) < 12, wire.transport.producerState), (True, "paused"))
        wire.transport.producer.resumeProducing()
        wire.clock.advance(0)
        self.assertEqual((len(desk.echoed), wire.transport.producerState), (20, "producing"))

    def test_a_busy_connection_yields_the_reactor_and_loses_nothing(self):
        desk = Desk()
        wire = Wire(desk.tools)

        @desk.tools.tool
        def dawdle() -> None:
            wire.clock.rightNow += 0.1

        wire.write(b"".join(callLine(id, "dawdle") for id in range(3)))
        self.assertEqual([reply["id"] for reply in wire.read()], [0])
        wire.clock.advance(0)
        self.assertEqual([reply["id"] for reply in wire.read()], [1, 2])

    def test_a_failing_trace_costs_no_answer(self):
        wire = Wire(Desk().tools, trace=lambda direction, line: 1 / 0)
        self.assertEqual(textOf(wire.call("echo", text="a")), "a")
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 2)

    def test_requests_wait_for_a_slow_start(self):
        desk, ready = Desk(), Deferred()
        desk.tools.startup(lambda: ready)
        wire = Wire(desk.tools)
        id = wire.startCall("echo", text="a")
        self.assertIsNone(wire.reply(id))
        ready.callback(None)
        self.assertEqual(textOf(wire.reply(id)["result"]), "a")


def test_a_subscriber_keeps_few_objects_for_the_collector_to_walk():
    def ours():
        gc.collect()
        return sum(str(type(it).__module__).startswith("twisted_mcp") for it in gc.get_objects())

    def subscribed():
        wire = Wire(server)
        wire.protocol.dataReceived(requestLine(1, "subscriptions/listen", notifications={}))
        assert b"acknowledged" in wire.transport.value()

    server = Server([], reactor=Clock())
    subscribed()
    before = ours()
    for _ in range(10):
        subscribed()
    assert ours() - before <= 10 * 18
    server.close()
