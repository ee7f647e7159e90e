"""`MessageProtocol`, with no server."""

import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.error import ConnectionClosed, ConnectionDone, ConnectionLost
from twisted.internet.testing import StringTransport
from twisted.protocols.basic import LineReceiver
from twisted.python.failure import Failure
from twisted.trial.unittest import SynchronousTestCase

from tests.support.properties import reproducible
from twisted_mcp import MessageProtocol

MARK = b"\xef\xbb\xbf"


class Recorder(MessageProtocol):
    def __init__(self, **options):
        super().__init__(**options)
        self.events = []
        self.makeConnection(StringTransport())

    def messageReceived(self, message):
        self.events.append(message)
        if message == "fail":
            raise ZeroDivisionError
        if message == "pause":
            self.pauseProducing()
        # A true result strands lines in the base class.
        return True

    def badLineReceived(self, line, error):
        self.events.append((error.code, line))
        super().badLineReceived(line, error)


def eventsOf(chunks, limit):
    protocol = Recorder(maxLineBytes=limit)
    for chunk in chunks:
        protocol.dataReceived(chunk)
    protocol.connectionLost(Failure(ConnectionDone()))
    return protocol.events


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
fragments = st.one_of(
    st.sampled_from([b"\n", b"\r\n", b"\r", b" ", MARK, b"{}", b"17", b'"\xc3\xa9"', b"9" * 20]),
    st.binary(max_size=30),
)


class ReceivingTests(SynchronousTestCase):
    @reproducible(300)
    @given(st.lists(fragments).map(b"".join), st.lists(st.integers(0, 200)), st.integers(1, 40))
    def test_any_chunking_of_any_bytes_gives_the_same_events(self, data, cuts, limit):
        edges = [0, *sorted(cuts), None]
        whole = eventsOf([data], limit)
        chunks = [data[edges[n] : edges[n + 1]] for n in range(len(edges) - 1)]
        self.assertEqual(eventsOf(chunks, limit), whole)
        self.assertEqual(eventsOf([bytes([byte]) for byte in data], limit), whole)

    @reproducible(300)
    @given(st.lists(values, max_size=4), st.integers(1, 20))
    def test_what_is_sent_is_received(self, messages, size):
        messages = [[each] for each in messages]
        sender = Recorder()
        for message in messages:
            sender.sendMessage(message)
        data = sender.transport.value()
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        self.assertEqual(eventsOf(chunks, 2**20), messages)

    def test_is_a_line_receiver_with_a_sixteen_mebibyte_limit(self):
        self.assertIsInstance(MessageProtocol(), LineReceiver)
        self.assertEqual(MessageProtocol().MAX_LENGTH, 16 * 2**20)

    def test_a_line_at_the_limit_passes_however_it_is_decorated(self):
        self.assertEqual(eventsOf([MARK, b"12345\r", b"\n"], 5), [12345])

    def test_lines_around_a_long_one_survive_and_its_tail_is_no_line(self):
        events = eventsOf([b"1\n123456\n2\n" + b"7" * 20, b"77\n3\n"], 5)
        self.assertEqual(events, [1, (-32600, b"12345"), 2, (-32600, b"77777"), 3])

    def test_a_very_long_line_in_small_chunks_arrives(self):
        [message] = eventsOf([b'"', *[b"x" * 100] * 100_000, b'"\n'], 2**24)
        self.assertEqual(len(message), 10**7)

    def test_skipping_holds_nothing(self):
        protocol, chunk = Recorder(maxLineBytes=2**16), b"x" * 2**16
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for _ in range(500):
            protocol.dataReceived(chunk)
        self.assertLess(tracemalloc.get_traced_memory()[1], 2**20)

    def test_a_last_line_needs_no_newline(self):
        self.assertEqual(eventsOf([b"1\n2"], 10), [1, 2])

    def test_a_line_cut_by_a_broken_connection_is_dropped(self):
        protocol = Recorder()
        protocol.dataReceived(b"12")
        protocol.connectionLost(Failure(ConnectionLost()))
        self.assertEqual(protocol.events, [])

    def test_a_failing_handler_is_logged_and_strands_no_line(self):
        self.assertEqual(eventsOf([b'"fail"\n2\n'], 10), ["fail", 2])
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)

    def test_pausing_holds_lines_back(self):
        protocol = Recorder()
        protocol.dataReceived(b'"pause"\n2\n')
        self.assertEqual(protocol.events, ["pause"])
        protocol.resumeProducing()
        self.assertEqual(protocol.events, ["pause", 2])

    def test_the_peer_is_told_of_a_bad_line(self):
        protocol = Recorder()
        protocol.dataReceived(b"{\n")
        self.assertEqual(json.loads(protocol.transport.value())["error"]["code"], -32700)


class SendingTests(SynchronousTestCase):
    def test_a_message_is_one_line(self):
        protocol = Recorder()
        protocol.sendMessage({"a": "b\nc"})
        self.assertEqual(protocol.transport.value(), b'{"a":"b\\nc"}\n')

    def test_what_cannot_be_encoded_raises_and_writes_nothing(self):
        protocol, circle = Recorder(), []
        circle.append(circle)
        for message in (object(), {"a": [float("nan")]}, float("inf"), circle, {(1, 2): 3}):
            error = self.assertRaises(ValueError, protocol.sendMessage, message)
            self.assertIn("cannot be encoded", str(error))
        self.assertEqual(protocol.transport.value(), b"")

    def test_needs_an_open_connection(self):
        closing, closed = Recorder(), Recorder()
        closing.transport.loseConnection()
        closed.connectionLost()
        for protocol in (MessageProtocol(), closing, closed):
            self.assertRaises(ConnectionClosed, protocol.sendMessage, {})

    def test_an_observer_sees_both_directions(self):
        seen = []
        protocol = Recorder(observer=lambda *line: seen.append(line))
        protocol.dataReceived(b"[1]\n")
        protocol.sendMessage([2])
        self.assertEqual(seen, [("in", b"[1]"), ("out", b"[2]")])

    def test_a_failing_observer_costs_no_message(self):
        protocol = Recorder(observer=lambda *line: 1 / 0)
        protocol.dataReceived(b"1\n")
        protocol.sendMessage(2)
        self.assertEqual((protocol.events, protocol.transport.value()), ([1], b"2\n"))
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 2)
