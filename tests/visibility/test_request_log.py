"""One structured event for each request."""

from twisted.logger import eventAsJSON, eventFromJSON, formatEvent

from twisted_mcp import Caller, ToolError

from ..cluster.nodes import Node
from .case import VisibilityCase, requestsIn, rowsOf

FIELDS = "method", "target", "caller", "duration", "outcome", "code"


class RequestLogTests(VisibilityCase):
    def test_nothing_is_logged_unless_asked_for(self):
        self.connect().result("tools/list")
        self.assertEqual(requestsIn(self.events), [])

    def test_an_event_has_its_fields_and_no_arguments(self):
        def identify(request, proceed):
            request.caller = Caller("ada")
            return proceed(request)

        wire = self.connect(logRequests=True, middleware=[identify])
        wire.clock.advance(5)
        wire.startCall("work", text="hunter2")
        wire.clock.advance(2)
        self.pending.finish(result="hunter2")
        self.assertEqual(
            rowsOf(self.events, *FIELDS), [("tools/call", "work", "ada", 2, "complete", None)]
        )
        [event] = requestsIn(self.events)
        self.assertEqual(formatEvent(event), "'tools/call' 'work' by 'ada': complete in 2.0000 s")
        self.assertNotIn("hunter2", eventAsJSON(event))
        self.assertEqual(eventFromJSON(eventAsJSON(event))["duration"], 2)

    def test_arguments_are_logged_when_asked_for(self):
        self.connect(logRequests="arguments").startCall("work", text="tea")
        self.pending.finish()
        self.assertEqual(rowsOf(self.events, "arguments"), [({"text": "tea"},)])

    def test_every_way_of_ending_has_an_outcome(self):
        wire = self.connect(logRequests=True)
        wire.cancel(wire.startCall("work"))
        wire.startCall("work")
        self.failWork(ToolError("no"))
        wire.error("nothing/here")
        wire.send({"jsonrpc": "2.0", "id": "bad", "method": "tools/call", "params": 3})
        wire.startCall("work")
        wire.disconnect()
        self.assertEqual(
            rowsOf(self.events, "outcome", "code"),
            [
                ("cancelled", None),
                ("tool_error", None),
                ("error", -32601),
                ("error", -32602),
                ("cancelled", None),
            ],
        )

    def test_the_handshake_era_is_logged_too(self):
        self.revision = "2025-11-25"
        wire = self.connect(logRequests=True)
        wire.result("resources/subscribe", uri="note://a")
        expected = [("initialize", None), ("resources/subscribe", "note://a")]
        self.assertEqual(rowsOf(self.events, "method", "target"), expected)

    def test_a_clients_text_cannot_forge_a_line_or_flood_the_log(self):
        self.connect(logRequests=True).error("tools/call", name="\n\x1b{x}\ud83d" + "x" * 9000)
        line = formatEvent(requestsIn(self.events)[0])
        self.assertTrue(line.isprintable() and len(line) < 300, line)


def test_the_flags_turn_on_the_log_and_telemetry(tmp_path):
    with Node(tmp_path, "--log-requests", "--otel") as node:
        node.ready().stop()
        assert "[twisted_mcp.requests#info] 'tools/call' 'pid': complete" in node.log
        assert "Traceback" not in node.log
