"""HTTP/1.1 as our own listener reads and writes it."""

import re

from ..memory import HTTPCase
from .test_limits import CHUNKED, chunk

HEALTH = b"GET /health HTTP/1.1\r\nHost: x\r\n\r\n"


def statusesOf(connection):
    return [int(each) for each in re.findall(rb"HTTP/1\.1 (\d+)", connection.raw)]


def inOldHTTP(request):
    return request.replace(b" HTTP/1.1\r\n", b" HTTP/1.0\r\n", 1)


class FramingCase(HTTPCase):
    def setUp(self):
        super().setUp()
        self.peer = self.serve()

    def send(self, data):
        return self.peer.connect().write(data)

    def calling(self, name, headers=None, size=0, **arguments):
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": 1}}
        return self.peer.formatRequest("tools/call", params, headers, size=size)

    def inChunks(self, name, last=b"0\r\n\r\n", **arguments):
        head, _, body = self.calling(name, CHUNKED, **arguments).partition(b"\r\n\r\n")
        return head + b"\r\n\r\n" + chunk(body[:9]) + chunk(body[9:] + b"\r\n\r\n") + last


class Requests(FramingCase):
    def test_pipelined_requests_are_answered_in_order_however_they_are_cut(self):
        requests = [
            self.calling("none"),
            self.inChunks("add", a=1, b=2),
            b"\r\n" + HEALTH,
            self.inChunks("add", b"0;x=y\r\nTrailer: 1\r\n\r\n", a=3, b=4),
            self.calling("add", a=5, b=6),
        ]
        data = b"".join(requests)
        for size in (1, 2, 3, 5, 100, len(data)):
            connection = self.peer.connect()
            for at in range(0, len(data), size):
                connection.write(data[at : at + size])
            self.assertEqual(statusesOf(connection), [400, 200, 200, 200, 200], size)
            self.assertEqual(re.findall(rb'"text":"(\d+)"', connection.raw), [b"3", b"7", b"11"])
            self.assertFalse(connection.closed)

    def test_the_next_request_waits_for_a_slow_one_and_reading_stops_if_much_waits(self):
        connection = self.send(self.calling("wait") + HEALTH)
        self.assertEqual((connection.raw, connection.socket.producerState), (b"", "producing"))
        connection.write(HEALTH * 2000)
        self.assertEqual(connection.socket.producerState, "paused")
        self.desk.waiting[0].callback("done")
        self.clock.advance(0)
        self.assertEqual(statusesOf(connection), [200] * 2002)
        self.assertEqual(connection.socket.producerState, "producing")

    def test_the_next_request_finds_the_slot_of_the_last_one_free(self):
        self.peer = self.serve(maxPerClient=1, maxQueued=0)
        connection = self.send(self.calling("wait") * 2)
        for _ in range(2):
            self.desk.waiting[-1].callback("done")
            self.clock.advance(0)
        self.assertEqual(statusesOf(connection), [200, 200])

    def test_a_stray_line_break_does_not_start_the_time_for_a_request(self):
        connection = self.send(HEALTH + b"\r\n")
        self.wait(60)
        self.assertEqual(statusesOf(connection.write(HEALTH)), [200, 200])

    def test_a_long_pipeline_gives_way_to_others(self):
        def slow() -> None:
            self.clock.rightNow += 0.02

        self.desk.tools.tool(slow)
        connection = self.send(self.calling("slow") * 3)
        self.assertEqual(statusesOf(connection), [200])
        self.clock.advance(0)
        self.assertEqual(statusesOf(connection), [200] * 3)

    def test_a_length_that_is_in_doubt_is_refused_and_nothing_after_it_is_served(self):
        for fields in (
            b"Content-Length: 5\r\nTransfer-Encoding: chunked",
            b"Transfer-Encoding: chunked\r\nContent-Length: 5",
            b"Transfer-Encoding: \r\nContent-Length: 5",
            b"Content-Length: 5\r\nContent-Length: 5",
            b"Content-Length: 5, 5",
            b"Content-Length: +5",
            b"Content-Length: 0x5",
            b"Content-Length: ",
            b"Content-Length: " + b"9" * 5000,
            b"Content-Length : 5",
            b"Transfer-Encoding: identity",
            b"Transfer-Encoding: gzip, chunked",
            b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
            b"Transfer-Encoding:\r\n chunked",
            b"X: a\nContent-Length: 5",
            b"X: a\rContent-Length: 5",
            b"X: \0",
            b"Host: other",
        ):
            data = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n%b\r\n\r\n0\r\n\r\n" % fields
            connection = self.send(data + HEALTH).write(HEALTH)
            self.assertEqual(statusesOf(connection), [400], fields)
            self.assertTrue(connection.error["message"])
            self.assertEqual(connection.headers["connection"], "close")
            self.wait(6)
            self.assertTrue(connection.closed)

    def test_a_malformed_chunk_is_refused(self):
        for last in (b"-1\r\n\r\n", b"0\n\n", b"1\r\nab\r\n0\r\n\r\n", b"f" * 17 + b"\r\n"):
            connection = self.send(self.inChunks("wait", last) + HEALTH)
            self.assertEqual((statusesOf(connection), self.desk.calls), ([400], []), last)

    def test_what_is_not_http_1_is_told_so(self):
        for data, status, words in (
            (b"\x16\x03\x01\x02\x00\x01", 400, "not valid HTTP/1.1"),
            (b'{"jsonrpc": "2.0"}\n', 400, "not valid HTTP/1.1"),
            (b"GET /health HTTP/1.1\nHost: x\n\n", 400, "not valid HTTP/1.1"),
            (b"GET /health HTTP/2.0\r\nHost: x\r\n\r\n", 505, "HTTP/1.1"),
            (b"GET /health HTTP/1.1\r\n\r\n", 400, "Host"),
            (b"GET //[ HTTP/1.1\r\nHost: localhost\r\n\r\n", 404, "/mcp"),
            (inOldHTTP(self.inChunks("add")), 400, "ambiguous"),
        ):
            self.assertRefused(self.send(data), status, words)

    def test_a_whole_url_names_the_path_and_the_host(self):
        self.assertEqual(self.peer.add(path="http://localhost/mcp?x").text, "3")
        self.assertRefused(self.peer.add(path="http://other.example/mcp"), 421, "other.example")

    def test_an_offer_of_another_protocol_is_ignored_and_its_body_is_read(self):
        offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AA"}
        connection = self.send(self.calling("add", offer, a=1, b=2) + HEALTH)
        self.assertEqual((connection.text, statusesOf(connection)), ("3", [200, 200]))

    def test_names_may_have_any_case_and_values_space_around_them(self):
        data = self.calling("add", a=1, b=2).replace(b"Mcp-Name: add", b"MCP-NAME: \tadd \t")
        self.assertEqual(self.send(data.replace(b"Length: ", b"length:" + b"0" * 5000)).text, "3")

    def test_a_head_may_reach_its_limit_and_not_pass_it(self):
        def padded(size):
            return HEALTH[:-2] + b"X: ".ljust(size - len(HEALTH) - 2, b"x") + b"\r\n\r\n"

        self.assertEqual(self.send(padded(98304)).status, 200)
        self.assertRefused(self.send(padded(98305)), 431, "98304 bytes")
        self.assertRefused(self.send(b"GET /" + b"x" * 98304), 431, "98304 bytes")
        self.assertEqual(self.send(HEALTH[:-2] + b"A: b\r\n" * 499 + b"\r\n").status, 200)
        self.assertRefused(self.send(HEALTH[:-2] + b"A: b\r\n" * 500 + b"\r\n"), 431, "500 headers")

    def test_trailers_and_extensions_have_a_limit_too(self):
        for last in (b"0\r\nX: ", b"1;x="):
            connection = self.send(self.inChunks("add", last))
            for _ in range(3):
                connection.write(b"x" * 2**16)
            self.assertRefused(connection, 431, "98304 bytes")

    def test_a_sender_that_asks_first_is_told_to_continue_once(self):
        data = self.calling("add", {"Expect": "100-Continue"}, 1000, a=1, b=2)
        connection = self.send(data[:-1000])
        self.assertEqual(connection.catchUp(), b"HTTP/1.1 100 Continue\r\n\r\n")
        self.assertEqual(connection.write(data[-1000:]).text, "3")
        self.assertRefused(self.peer.add({"Expect": "miracles"}), 417, "100-continue")


class Responses(FramingCase):
    def test_head_gets_the_headers_of_get_and_no_body(self):
        got, head = self.send(HEALTH), self.send(HEALTH.replace(b"GET", b"HEAD"))
        self.assertEqual(head.raw + b"ok\n", got.raw)
        self.assertTrue(self.peer.send("HEAD").raw.endswith(b"\r\n\r\n"))

    def test_the_date_is_that_of_the_last_second(self):
        connection = self.peer.connect()
        self.wait(61)
        self.assertEqual(connection.write(HEALTH).headers["date"], "Thu, 01 Jan 1970 00:01:01 GMT")

    def test_a_peer_may_ask_to_close(self):
        connection = self.peer.add({"Connection": "TE, Close"})
        self.assertEqual((connection.text, connection.closed), ("3", True))

    def test_http_1_0_is_closed_unless_it_asks_otherwise(self):
        once = self.send(inOldHTTP(self.calling("add", {"Host": None}, a=1, b=2)))
        self.assertEqual((once.text, once.closed), ("3", True))
        kept = self.send(inOldHTTP(self.calling("add", {"Connection": "Keep-Alive"}, a=1, b=2)))
        self.assertEqual((kept.headers["connection"], kept.closed), ("keep-alive", False))

    def test_a_stream_for_http_1_0_has_no_chunks_and_ends_with_its_connection(self):
        response = self.send(inOldHTTP(self.calling("wait", {"Connection": "keep-alive"})))
        self.desk.calls[0].progress(1)
        self.desk.waiting[0].callback("done")
        self.assertNotIn("transfer-encoding", response.headers)
        self.assertEqual((len(response.notices), response.text, response.closed), (1, "done", True))

    def test_a_connection_serves_on_after_a_stream(self):
        connection = self.send(self.calling("wait") + HEALTH)
        self.desk.calls[0].progress(1)
        self.desk.waiting[0].callback("done")
        self.clock.advance(0)
        self.assertIn(b"\r\n0\r\n\r\nHTTP/1.1 200", connection.raw)
