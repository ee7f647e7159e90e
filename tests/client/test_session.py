"""Calls, against servers that behave and servers that do not."""

import math
from itertools import product

import attrs
from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import capturedLogs, formatEvent

from twisted_mcp import ProtocolError, Text
from twisted_mcp.client import BadReply, Disconnected, Notice, Progress, Question, TimedOut

from .scripted import ScriptedCase

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
FORM = {"type": "object", "properties": {"name": {"type": "string", "default": "Ann"}}}
ASK = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}
STREAM = "io.modelcontextprotocol/subscriptionId"


@attrs.define
class Count:
    n: int


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def structured(value):
    return {"content": [], "structuredContent": value}


class Floods(ScriptedCase):
    def test_unfinished_callbacks_are_bounded_and_end_with_the_client(self):
        begun, cancelled = [], []

        def log(entry):
            begun.append(entry)
            return Deferred(cancelled.append)

        client = self.connected(log=log)
        with capturedLogs() as events:
            for _ in range(10_050):
                self.server.send(method="notifications/message", params={"level": "info"})
        self.assertEqual((len(begun), len(events)), (10_000, 1))
        client.close()
        self.assertEqual(len(cancelled), 10_000)

    def test_junk_does_not_fill_the_log(self):
        self.connected()
        with capturedLogs() as events:
            self.server.write(b"junk\n" * 5000)
        self.assertEqual(len(events), 106)


class Calls(ScriptedCase):
    def test_concurrent_calls_share_one_listing_and_may_finish_in_any_order(self):
        client = self.connected()
        calls = [client.call("t", {"n": n}) for n in range(3)]
        self.listTool()
        for request in reversed(self.server.read()):
            self.server.send(id=request["id"], result=text(str(request["params"]["arguments"])))
        texts = [self.successResultOf(each).text for each in calls]
        self.assertEqual(texts, [str({"n": n}) for n in range(3)])

    def test_a_server_that_cannot_list_is_called_all_the_same(self):
        client = self.connected()
        client.call("t")
        self.server.refuse("tools/list", -32603)
        self.server.answer("tools/call", text("a"))
        client.call("t")
        self.assertEqual(self.server.take("tools/call")["params"]["name"], "t")

    def test_the_default_timeout_cancels_on_the_server_and_a_late_reply_is_ignored(self):
        called = self.calling(self.connected())
        id = self.server.take("tools/call")["id"]
        self.clock.advance(60)
        self.assertFails(called, TimedOut, "tool 't' got no answer in 60 s")
        self.assertEqual(self.server.take("notifications/cancelled")["params"], {"requestId": id})
        self.server.send(id=id, result=text("late"))
        self.assertEqual(self.server.read(), [])

    def test_each_call_times_out_from_its_own_start(self):
        client = self.connected()
        first = self.calling(client)
        self.clock.advance(10)
        second = client.call("t")
        self.clock.advance(10)
        third = client.call("t")
        self.server.answer("tools/call", text("a"))
        self.successResultOf(first)
        self.clock.advance(49)
        self.assertNoResult(second)
        self.clock.advance(1)
        self.failureResultOf(second, TimedOut)
        self.assertNoResult(third)
        self.clock.advance(10)
        self.failureResultOf(third, TimedOut)
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_infinity_is_no_timeout(self):
        self.calling(self.connected(), timeout=math.inf)
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_cancelling_one_call_leaves_the_shared_listing(self):
        client = self.connected()
        first, second = client.call("t"), client.call("t")
        first.cancel()
        self.failureResultOf(first, CancelledError)
        self.listTool()
        self.server.answer("tools/call", text("a"))
        self.assertEqual((self.successResultOf(second).text, self.server.read()), ("a", []))

    def test_a_lost_connection_fails_calls_at_once(self):
        client = self.connected()
        called = self.calling(client)
        self.server.transport.loseConnection()
        self.failureResultOf(called, Disconnected)
        self.successResultOf(client.whenClosed())
        self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_arguments_that_are_not_json_fail_only_their_call(self):
        client = self.connected()
        self.assertFails(client.call("t", {"x": [math.nan]}), ValueError, '"x[0]"')
        self.assertFails(client.call("t", [1]), TypeError, "mapping")
        self.assertFails(client.call("t", timeout=0), ValueError, "above 0")
        self.assertEqual(self.server.read(), [])

    def test_a_failing_progress_callback_is_only_logged(self):
        called = self.calling(self.connected(), progress=lambda report: 1 / 0)
        request = self.server.take("tools/call")
        params = {"progressToken": request["params"]["_meta"]["progressToken"], "progress": 1}
        self.server.send(method="notifications/progress", params=params)
        self.server.send(id=request["id"], result=text("a"))
        self.successResultOf(called)
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)


class Results(ScriptedCase):
    def result(self, result, schema=None, **options):
        called = self.calling(self.connected(), schema, **options)
        self.server.answer("tools/call", result)
        return called

    def test_a_result_that_breaks_its_schema_names_the_field(self):
        self.assertFails(self.result(structured({"n": "1"}), COUNT), BadReply, 'field "n"')
        self.assertFails(self.result(text("1"), COUNT), BadReply, "no structured content")

    def test_a_changed_schema_is_fetched_before_a_result_is_refused(self):
        client = self.connected()
        self.calling(client, COUNT)
        self.server.answer("tools/call", structured({"n": 1}))
        called = client.call("t")
        self.server.answer("tools/call", structured({"m": 1}))
        self.listTool({"type": "object"})
        self.assertEqual(self.successResultOf(called).structured, {"m": 1})

    def test_a_schema_that_refers_elsewhere_is_not_followed(self):
        with capturedLogs() as logs:
            called = self.result(structured({}), {"$ref": "file:///nonexistent/schema.json"})
        self.successResultOf(called)
        self.assertIn("go unchecked", formatEvent(logs[0]))

    def test_conversion(self):
        for result, wanted, expected in [
            (structured({"n": 1, "added": 2}), Count, Count(1)),
            (structured({"result": [{"n": 1}]}), list[Count], [Count(1)]),
            (structured({"result": None}), Count | None, None),
            (structured({"n": 1, "added": 2}), Count | None, Count(1)),
            (structured([1, 2]), tuple[int, ...], (1, 2)),
            (text('{"n": 1}'), Count, Count(1)),
            (text("12"), str, "12"),
        ]:
            self.assertEqual(self.successResultOf(self.result(result, returns=wanted)), expected)

    def test_a_value_of_another_type_is_named(self):
        called = self.result(structured({"n": "x"}), returns=Count)
        self.assertFails(called, BadReply, 'field "n" must be an integer')

    def test_unknown_content_is_passed_over_and_malformed_content_refused(self):
        blocks = [{"type": "hologram"}, {"type": "text", "text": "a", "annotations": 3}]
        reply = self.successResultOf(self.result({"content": blocks}))
        self.assertEqual(reply.content, [Text("a")])
        image = {"type": "image", "data": "?", "mimeType": "image/png"}
        reply = self.successResultOf(self.result({"content": [image]}))
        self.assertRaises(BadReply, lambda: reply.content)

    def test_malformed_replies_fail_their_call(self):
        for reply in ({"result": 3}, {"error": "no"}, {}, {"result": {"resultType": "odd"}}):
            called = self.calling(self.connected())
            self.server.send(id=self.server.take("tools/call")["id"], **reply)
            self.failureResultOf(called, BadReply)


class Lines(ScriptedCase):
    def test_noise_is_logged_and_skipped(self):
        called = self.calling(self.connected())
        with capturedLogs() as logs:
            self.server.write(b'Welcome \x1b[1m{x}\r\n\xff\n17\n{"id":3,"level":"info"}\n[]\n')
        self.server.answer("tools/call", text("a"))
        self.successResultOf(called)
        self.assertEqual(len(logs), 5)
        self.assertIn(r"Welcome \u001b[1m{x}", formatEvent(logs[0]))
        self.assertEqual(self.server.read(), [])

    def test_a_reply_over_the_limit_fails_its_call_alone(self):
        client = self.connected(maxMessageBytes=1000)
        large, small = self.calling(client), client.call("t")
        self.server.answer("tools/call", text("x" * 5000))
        self.server.answer("tools/call", text("x"))
        self.assertFails(large, BadReply, "maxMessageBytes")
        self.successResultOf(small)

    def test_so_does_one_whose_id_comes_last(self):
        called = self.calling(self.connected(maxMessageBytes=1000))
        self.server.write(b'{"result":{"x":"%s"},"jsonrpc":"2.0","id":3}\n' % (b"x" * 5000))
        self.assertFails(called, BadReply, "maxMessageBytes")

    def test_a_reply_that_is_not_json_fails_its_call(self):
        called = self.calling(self.connected())
        self.server.write(b'{"jsonrpc":"2.0","id":3,"result":{"x":NaN}}\n')
        self.assertFails(called, BadReply, "NaN")

    def test_a_batch_is_taken_in_the_revision_that_has_them(self):
        listed = self.connectedToOld("2025-03-26").prompts()
        self.server.write(b'[{"jsonrpc":"2.0","id":2,"result":{"prompts":[]}}]\n')
        self.assertEqual(self.successResultOf(listed), [])


class Paging(ScriptedCase):
    def test_a_repeated_cursor_is_an_error(self):
        listed = self.connected().prompts()
        for cursor in "aba":
            self.server.answer("prompts/list", {"prompts": [], "nextCursor": cursor})
        self.assertFails(listed, BadReply, 'the cursor "a" came twice')

    def test_pages_without_end_are_bounded(self):
        listed = self.connected(maxMessageBytes=1000).prompts()
        while requests := self.server.read():
            id = requests[0]["id"]
            self.server.send(id=id, result={"prompts": [{"name": "p"}], "nextCursor": str(id)})
        self.assertFails(listed, BadReply, "had not ended")

    def test_a_kind_that_the_server_lacks_is_empty(self):
        listed = self.connected().templates()
        self.server.refuse("resources/templates/list", -32601)
        self.assertEqual(self.successResultOf(listed), [])


class Questions(ScriptedCase):
    def ask(self, given, question=ASK):
        called = self.calling(self.connected(elicit=lambda question: given))
        asking = {"resultType": "input_required", "inputRequests": {"k": question}}
        self.server.answer("tools/call", asking)
        return called

    def test_what_each_answer_means(self):
        for given, sent in [
            (True, {"action": "accept", "content": {"name": "Ann"}}),
            ({"name": "Bo"}, {"action": "accept", "content": {"name": "Bo"}}),
            (False, {"action": "decline"}),
            (None, {"action": "cancel"}),
        ]:
            self.ask(given)
            params = self.server.take("tools/call")["params"]
            self.assertEqual(params["inputResponses"], {"k": sent})

    def test_an_answer_that_might_mean_no_is_never_an_acceptance(self):
        for given in ({"action": "decline"}, "no", 0):
            self.failureResultOf(self.ask(given), TypeError)
            self.assertEqual(self.server.read(), [])

    def test_a_question_that_was_not_offered_fails_the_call(self):
        self.assertFails(self.ask(True, {"method": "roots/list"}), ProtocolError, "roots/list")

    def test_a_server_that_never_stops_asking_is_given_up_on(self):
        called = self.calling(self.connected(), timeout=math.inf)
        while requests := self.server.read():
            result = {"resultType": "input_required", "requestState": "s"}
            self.server.send(id=requests[0]["id"], result=result)
            self.clock.advance(1)
        self.assertFails(called, BadReply, "100 rounds")

    def test_an_old_servers_requests_all_get_an_answer(self):
        asked = []
        self.connectedToOld(elicit=lambda question: asked.append(question) or True)
        visit = {"mode": "url", "message": "Go", "url": "https://example.invalid/"}
        self.server.send(id="a", method="ping")
        self.server.send(id="b", method="sampling/createMessage", params={})
        self.server.send(id="c", method="elicitation/create", params={})
        self.server.send(id="d", method="elicitation/create", params=visit)
        replies = [m.get("result", m.get("error", {}).get("code")) for m in self.server.read()]
        self.assertEqual(replies, [{}, -32601, -32602, {"action": "accept"}])
        self.assertEqual(asked, [Question("Go", url="https://example.invalid/")])

    def test_a_callbacks_exception_is_logged_and_withheld(self):
        self.connectedToOld(elicit=lambda question: {}["secret"])
        self.server.send(id=1, **ASK)
        self.assertNotIn("secret", str(self.server.read()[0]["error"]))
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_a_question_with_an_open_ones_id_takes_its_place(self):
        answers = []
        self.connectedToOld(elicit=lambda question: answers.append(Deferred()) or answers[-1])
        self.server.send(id=0, **ASK)
        self.server.send(id=0, **ASK)
        answers[0].callback(True)
        answers[1].callback(False)
        self.assertEqual([each["result"] for each in self.server.read()], [{"action": "decline"}])

    def test_open_questions_are_bounded_and_end_with_the_client(self):
        withdrawn = []
        client = self.connectedToOld(elicit=lambda question: Deferred(withdrawn.append))
        for id in range(4100):
            self.server.send(id=id, **ASK)
        self.assertEqual(len(self.server.read()), 4100 - 4096)
        self.successResultOf(client.close())
        self.assertEqual(len(withdrawn), 4096)

    def test_quick_questions_do_not_put_off_a_timeout(self):
        called = self.calling(self.connectedToOld(roots=[]), timeout=3)
        for id in range(3):
            self.server.send(id=id, method="roots/list")
            self.clock.advance(1)
        self.failureResultOf(called, TimedOut)


class Tasks(ScriptedCase):
    def start(self, **options):
        self.asked = []
        self.client = self.connected(elicit=lambda question: self.asked.append(question) or True)
        called = self.calling(self.client, COUNT, **options)
        created = {"resultType": "task", "taskId": "T", "status": "working", "pollIntervalMs": 5000}
        self.server.answer("tools/call", created)
        return called

    def poll(self, status, **more):
        self.clock.advance(4)
        self.assertEqual(self.server.read(), [])
        self.clock.advance(1)
        task = {"taskId": "T", "status": status, "pollIntervalMs": 5000, **more}
        self.assertEqual(self.server.answer("tasks/get", task)["params"]["taskId"], "T")

    def test_a_task_is_followed_to_its_result(self):
        reports = []
        called = self.start(progress=reports.append, returns=Count)
        for message in "aab":
            self.poll("working", statusMessage=message)
        self.poll("completed", result=structured({"n": 1}))
        self.assertEqual(self.successResultOf(called), Count(1))
        self.assertEqual(reports, [Progress(1, None, "a"), Progress(2, None, "b")])

    def test_each_question_is_answered_once(self):
        self.start()
        self.poll("input_required", inputRequests={"k": ASK})
        self.server.answer("tasks/update", {})
        self.poll("input_required", inputRequests={"k": ASK, "l": ASK})
        update = self.server.take("tasks/update")["params"]
        self.assertEqual((list(update["inputResponses"]), len(self.asked)), (["l"], 2))

    def test_a_busy_server_is_polled_again_but_not_for_ever(self):
        called = self.start()
        self.clock.advance(5)
        for _ in range(31):
            self.assertNoResult(called)
            self.server.refuse("tasks/get", -31001)
            self.clock.advance(1)
        self.failureResultOf(called, ProtocolError)

    def test_a_task_whose_creation_crossed_the_cancellation_is_cancelled(self):
        called = self.calling(self.connected())
        called.cancel()
        self.failureResultOf(called, CancelledError)
        self.server.answer("tools/call", {"resultType": "task", "taskId": "T", "status": "working"})
        self.server.take("notifications/cancelled")
        self.assertEqual(self.server.take("tasks/cancel")["params"]["taskId"], "T")

    def test_failure_and_cancellation_are_protocol_errors(self):
        called = self.start()
        self.poll("failed", error={"code": 5, "message": "broke"})
        self.assertFails(called, ProtocolError, "broke")
        called = self.start()
        self.poll("cancelled")
        self.assertFails(called, ProtocolError, "cancelled on the server")

    def test_cancelling_timing_out_and_closing_cancel_the_task(self):
        for end, error in [
            (lambda called: called.cancel(), CancelledError),
            (lambda called: self.clock.advance(3), TimedOut),
            (lambda called: self.client.close(), Disconnected),
        ]:
            called = self.start(timeout=3)
            end(called)
            self.failureResultOf(called, error)
            self.assertEqual(self.server.take("tasks/cancel")["params"]["taskId"], "T")
            self.assertEqual(self.clock.getDelayedCalls(), [])

    def test_so_do_cancelling_and_closing_from_inside_a_callback(self):
        def ending(_):
            self.client.close() if error is Disconnected else called.cancel()
            return {}

        news = {"progress": {"statusMessage": "a"}, "elicit": {"inputRequests": {"k": ASK}}}
        for error, callback in product((CancelledError, Disconnected), news):
            self.client = self.connected(elicit=ending)
            called = self.calling(self.client, progress=ending)
            task = {"taskId": "T", "status": "working", "pollIntervalMs": 5000}
            self.server.answer("tools/call", task | {"resultType": "task"})
            self.poll("working", **news[callback])
            self.failureResultOf(called, error)
            self.assertEqual([each["method"] for each in self.server.read()], ["tasks/cancel"])
            self.assertEqual(self.clock.getDelayedCalls(), [])


class Subscribing(ScriptedCase):
    def subscribe(self):
        self.notices = []
        subscribed = self.connected().subscribe(self.notices.append, tools=True, prompts=True)
        self.id = self.server.take("subscriptions/listen")["id"]
        self.assertNoResult(subscribed)
        params = {"_meta": {STREAM: self.id}, "notifications": {"toolsListChanged": True}}
        self.server.send(method="notifications/subscriptions/acknowledged", params=params)
        return self.successResultOf(subscribed)

    def test_it_tells_what_was_granted_and_hears_only_its_own_stream(self):
        self.assertEqual(self.subscribe().lists, {"tools"})
        self.assertEqual(self.clock.getDelayedCalls(), [])
        for stream in (self.id, self.id + 1):
            params = {"_meta": {STREAM: stream}}
            self.server.send(method="notifications/tools/list_changed", params=params)
        self.assertEqual(self.notices, [Notice("tools")])

    def test_the_server_can_end_it(self):
        closed = self.subscribe().whenClosed()
        self.server.send(id=self.id, result={})
        self.successResultOf(closed)
        closed = self.subscribe().whenClosed()
        self.server.send(method="notifications/cancelled", params={"requestId": self.id})
        self.successResultOf(closed)

    def test_being_cut_off_is_a_failure(self):
        closed = self.subscribe().whenClosed()
        self.server.transport.loseConnection()
        self.failureResultOf(closed, Disconnected)

    def test_that_can_be_awaited_afterwards_too(self):
        subscription = self.subscribe()
        self.server.transport.loseConnection()

        async def wait():
            await subscription.whenClosed()

        self.failureResultOf(wait(), Disconnected)

    def test_closing_it_cancels_the_stream(self):
        self.subscribe().close()
        cancelled = self.server.take("notifications/cancelled")
        self.assertEqual(cancelled["params"], {"requestId": self.id})
