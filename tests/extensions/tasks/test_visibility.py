"""Tasks in the request log and in traces."""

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
        self.assertEqual([span.context.trace_id for span in recorder.spans()], [TRACE] * 2)
