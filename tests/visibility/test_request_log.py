"""One structured event for each request."""

from twisted.logger import eventAsJSON, eventFromJSON, formatEvent

from twisted_mcp import Caller, ToolError

from ..cluster.nodes import Node
from ..extensions.tasks.case import TaskCase
from ..support.wire import Wire

FIELDS = "method", "target", "caller", "duration", "outcome", "code"


class RequestLogTests(TaskCase):
    def requests(self):
        return [each for each in self.events if each["log_namespace"] == "twisted_mcp.requests"]

    def rows(self, *fields):
        return [tuple(event[field] for field in fields) for event in self.requests()]

    def test_nothing_is_logged_unless_asked_for(self):
        self.serve().begin()
        self.assertEqual(self.requests(), [])

    def test_an_event_has_its_fields_and_no_arguments(self):
        def identify(request, proceed):
            request.caller = Caller("ada")
            return proceed(request)

        self.wait(5)
        Wire(self.serve(logRequests=True, middleware=[identify]).server).startCall(
            "work", text="hunter2"
        )
        self.wait(2)
        self.jobs[0].done.callback("hunter2")
        self.assertEqual(self.rows(*FIELDS), [("tools/call", "work", "ada", 2, "complete", None)])
        [event] = self.requests()
        self.assertEqual(formatEvent(event), "'tools/call' 'work' by 'ada': complete in 2.0000 s")
        self.assertNotIn("hunter2", eventAsJSON(event))
        self.assertEqual(eventFromJSON(eventAsJSON(event))["duration"], 2)

    def test_arguments_are_logged_when_asked_for(self):
        self.serve(logRequests="arguments").begin(text="tea")
        self.jobs[0].done.callback("")
        self.assertEqual(self.rows("arguments"), [({"text": "tea"},)] * 2)

    def test_every_way_of_ending_has_an_outcome(self):
        wire = Wire(self.serve(logRequests=True).server)
        wire.cancel(wire.startCall("work"))
        wire.startCall("work")
        self.jobs[1].done.errback(ToolError("no"))
        wire.error("nothing/here")
        wire.send({"jsonrpc": "2.0", "id": "bad", "method": "tools/call", "params": 3})
        wire.startCall("work")
        wire.disconnect()
        self.assertEqual(
            self.rows("outcome", "code"),
            [
                ("cancelled", None),
                ("tool_error", None),
                ("error", -32601),
                ("error", -32602),
                ("cancelled", None),
            ],
        )

    def test_a_task_is_logged_without_its_whole_id(self):
        client = self.serve(logRequests=True)
        id = client.begin()
        self.wait(7)
        self.jobs[0].done.callback("built")
        client.get(id)
        self.assertEqual(
            self.rows("method", "target", "outcome", "duration"),
            [
                ("tools/call", "work", "task", 0),
                ("tasks/run", "work", "complete", 7),
                ("tasks/get", id[:8], "complete", 0),
            ],
        )

    def test_the_handshake_era_is_logged_too(self):
        wire = Wire(self.serve(logRequests=True).server, "2025-11-25")
        wire.result("resources/subscribe", uri="note://a")
        expected = [("initialize", None), ("resources/subscribe", "note://a")]
        self.assertEqual(self.rows("method", "target"), expected)

    def test_a_clients_text_cannot_forge_a_line_or_flood_the_log(self):
        self.serve(logRequests=True).error("tools/call", name="\n\x1b{x}\ud83d" + "x" * 9000)
        line = formatEvent(self.requests()[0])
        self.assertTrue(line.isprintable() and len(line) < 300, line)


def test_the_flags_turn_on_the_log_and_telemetry(tmp_path):
    with Node(tmp_path, "--log-requests", "--otel") as node:
        node.ready().stop()
        assert "[twisted_mcp.requests#info] 'tools/call' 'pid': complete" in node.log
        assert "Traceback" not in node.log
