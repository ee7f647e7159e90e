"""Tasks in the request log and in traces."""

from twisted_mcp import ToolError

from ...visibility.case import rowsOf
from ...visibility.test_telemetry import META, TRACE, Recorder
from .case import TaskCase


class Visibility(TaskCase):
    def test_a_task_is_logged_without_its_whole_id(self):
        client = self.serve(logRequests=True)
        id = client.begin()
        self.wait(7)
        self.jobs[0].done.callback("built")
        client.get(id)
        self.assertEqual(
            rowsOf(self.events, "method", "target", "outcome", "duration"),
            [
                ("tools/call", "work", "task", 0),
                ("tasks/run", "work", "complete", 7),
                ("tasks/get", id[:8], "complete", 0),
            ],
        )

    def test_its_run_is_logged_with_its_arguments_when_they_are_asked_for(self):
        self.serve(logRequests="arguments").begin(text="tea")
        self.jobs[0].done.callback("")
        self.assertEqual(rowsOf(self.events, "arguments"), [({"text": "tea"},)] * 2)

    def test_its_own_spans_stay_in_the_trace_of_its_call(self):
        recorder = Recorder()

        @self.tools.tool(task="required")
        def job() -> None:
            recorder.tracer.start_span("inner").end()

        self.serve(middleware=[recorder.middleware]).result("tools/call", name="job", _meta=META)
        spans = {span.name: span for span in recorder.spans()}
        self.assertEqual({span.context.trace_id for span in spans.values()}, {TRACE})
        self.assertEqual(spans["inner"].parent, spans["tasks/run job"].context)
        self.assertEqual(spans["tasks/run job"].parent, spans["tools/call job"].context)

    def test_its_span_lasts_as_its_run_does_and_other_middleware_never_sees_it(self):
        recorder, seen = Recorder(), []

        def note(request, proceed):
            seen.append(request.method)
            return proceed(request)

        id = self.serve(middleware=[recorder.middleware, note]).begin()
        self.assertEqual([span.name for span in recorder.spans()], ["tools/call work"])
        self.jobs[0].done.errback(ToolError("no"))
        run = recorder.spans()[1]
        self.assertEqual((run.name, run.attributes["error.type"]), ("tasks/run work", "tool_error"))
        self.assertNotIn(id, run.to_json())
        self.assertEqual((seen, len(recorder.metric().data.data_points)), (["tools/call"], 1))
