"""Tasks under greedy clients, bad answers, and a store that fails half way."""

import attrs
from twisted.internet.defer import fail

from twisted_mcp import Call, Caller
from twisted_mcp._extensions.tasks import keeper

from ...support.leftovers import heldBy
from .case import BUSY, CAPABLE, RECOVERY, TaskCase, TaskClient, accept


class Greed(TaskCase):
    def another(self, client):
        return TaskClient(client.server, capabilities=CAPABLE)

    def test_a_client_leaves_a_quarter_of_the_store_and_greedy_ones_an_eighth(self):
        first, made = self.serve(maxTasks=32), []
        for client in (first, self.another(first), self.another(first)):
            ids = [client.startCall("greet") for _ in range(32)]
            made.append(sum("result" in client.reply(id) for id in ids))
        self.assertEqual(made, [24, 4, 2])

    def test_a_client_whose_results_fill_its_part_loses_none_and_stops_nobody_else(self):
        self.patch(keeper, "MAX_BYTES", 100_000)
        greedy = self.serve()
        ids = [greedy.begin() for _ in range(5)]
        for job in self.jobs:
            job.done.callback("x" * 40_000)
        self.assertEqual([len(greedy.text(id)) for id in ids], [40_000] * 5)
        self.assertEqual(
            (greedy.error("tools/call", name="work")["code"], len(self.jobs)), (BUSY, 5)
        )
        self.another(greedy).begin(text="x" * 40_000)

    def test_one_clients_requests_wait_their_turn_and_leave_the_store_to_others(self):
        greedy, store = self.serveShared()
        id = greedy.begin()
        store.slow.add("get")
        for _ in range(100):
            greedy.cancel(greedy.start("tasks/get", taskId=id))
        polls = [greedy.start("tasks/get", taskId=id) for _ in range(1000)]
        self.another(greedy).start("tasks/get", taskId=id)
        self.assertEqual(len(store._held), 8 + 1)
        store.release()
        self.assertEqual({greedy.reply(each)["result"]["status"] for each in polls}, {"working"})

    def test_polls_of_a_client_that_does_not_read_wait_for_room_for_their_answers(self):
        client, store = self.serveShared(maxPendingBytes=2_000_000)
        id = client.begin()
        self.jobs[0].done.callback("x" * 200_000)
        store.slow.add("get")
        polls = [client.start("tasks/get", taskId=id) for _ in range(50)]
        client.transport.stalled = True
        store.release()
        self.assertTrue(0 < heldBy(client.server)["requests"] < 50)
        client.transport.stalled = False
        client.transport.producer.resumeProducing()
        self.wait(2)
        self.assertEqual({client.reply(each)["result"]["status"] for each in polls}, {"completed"})

    def test_progress_is_stored_one_task_at_a_time(self):
        (client, store), (other, _) = self.serveShared(), self.serveShared()
        ids = [client.begin() for _ in range(20)]
        store.slow.add("replace")
        for job in self.jobs:
            job.call.progress(1)
        self.wait(2)
        self.assertEqual(len(store._held), 1)
        store.release()
        self.assertEqual({other.get(id)["statusMessage"] for id in ids}, {"1"})

    def test_runs_count_against_the_client_that_made_them_even_once_it_has_left(self):
        greedy = self.serve(maxPerClient=2)
        for _ in range(5):
            greedy.begin()
        greedy.disconnect()
        self.another(greedy).begin()
        self.assertEqual(len(self.jobs), 3)
        self.jobs[0].done.callback("")
        self.assertEqual(len(self.jobs), 4)

    def test_a_task_waits_for_its_slot_however_full_the_queue_is(self):
        first = self.serve(maxConcurrent=1, maxQueued=4)
        clients = [self.another(first) for _ in range(10)]
        ids = [client.begin() for client in clients]
        for turn in range(10):
            self.jobs[turn].done.callback("built")
        self.assertEqual(list(map(TaskClient.text, clients, ids)), ["built"] * 10)

    def test_a_cancelled_call_is_charged_while_the_store_still_has_it(self):
        client, store = self.serveShared()
        store.slow.add("add")
        client.cancel(client.startCall("work", text="x" * 100_000))
        self.assertGreater(heldBy(client.server)["bytes"], 100_000)
        store.release()
        self.assertEqual(heldBy(client.server)["bytes"], 0)


class FailingStores(TaskCase):
    def failAfterDoing(self, store, operation):
        def failing(*arguments):
            delattr(store, operation)
            getattr(self.data, operation)(*arguments)
            return fail(TimeoutError())

        setattr(store, operation, failing)

    def test_a_call_that_was_refused_never_runs_though_it_was_stored(self):
        client, store = self.serveShared()
        self.failAfterDoing(store, "add")
        self.assertEqual(client.error("tools/call", name="repeatable")["code"], BUSY)
        self.wait(RECOVERY)
        self.assertEqual((len(store), self.jobs), (1, []))

    def test_an_answer_that_was_stored_though_refused_counts_once(self):
        @self.tools.tool(task="required")
        async def erase(call: Call) -> None:
            await call.ask("Sure?", key="sure")
            self.jobs.append(None)

        client, store = self.serveShared()
        id = client.begin("erase")
        self.failAfterDoing(store, "replace")
        client.error("tasks/update", taskId=id, inputResponses={"sure": accept(True)})
        client.update(id, {"sure": accept(True)})
        self.wait(RECOVERY)
        self.assertEqual((client.status(id), self.jobs), ("completed", [None]))

    def test_a_call_is_accepted_though_its_confirmation_fails(self):
        client, store = self.serveShared()
        self.failAfterDoing(store, "replace")
        id = client.begin("repeatable")
        self.wait(RECOVERY)
        self.jobs[0].done.callback("built")
        self.assertEqual((client.text(id), len(self.jobs)), ("built", 1))

    def test_a_live_task_is_not_taken_for_lost_while_nobody_can_write(self):
        (owner, ownStore), (other, otherStore) = self.serveShared(), self.serveShared()
        id = owner.begin()
        for store in (ownStore, otherStore):
            store.slow |= {"renew", "replace"}
        for _ in range(15):
            self.wait(1)
            other.get(id)
        otherStore.release()
        self.wait(0.5)
        ownStore.release()
        self.wait(RECOVERY)
        self.assertEqual(other.status(id), "working")

    def test_a_store_that_is_full_costs_one_try_a_second_however_many_results_wait(self):
        client, store = self.serveShared()
        ids, tries = [client.begin() for _ in range(20)], []
        store.replace = lambda *arguments: tries.append(1) or fail(OSError("full"))
        for job in self.jobs:
            job.done.callback("x" * 10_000)
        self.wait(10)
        self.assertEqual(len(tries), 20 + 10)
        self.assertGreater(heldBy(client.server)["bytes"], 200_000)
        del store.replace
        self.wait(1)
        self.assertEqual({client.status(id) for id in ids}, {"completed"})
        self.assertEqual(heldBy(client.server)["bytes"], 0)

    def test_arguments_leave_the_sqlite_file_and_its_log_soon_after_the_end(self):
        client = self.serve(tasks=(path := self.file()))

        def isOnDisk():
            return any(b"hunter2" in each.read_bytes() for each in path.parent.iterdir())

        client.begin(text="hunter2" * 5000)
        self.wait(2)
        self.assertTrue(isOnDisk())
        self.jobs[0].done.callback("")
        self.wait(1)
        self.assertFalse(isOnDisk())


class Scopes(TaskCase):
    def test_a_result_keeps_its_scopes_when_its_tool_is_gone_and_none_can_be_forged(self):
        scopes, seen = ["hr"], []

        def identify(request, proceed):
            request.caller = Caller("ann", scopes)
            return proceed(request)

        @self.tools.tool(task="required", scopes=["hr"])
        def salary(call: Call) -> str:
            seen.extend(call.meta)
            return "figure"

        client = self.serve(middleware=[identify])
        id = client.result("tools/call", name="salary", _meta={"twisted_mcp/scopes": []})["taskId"]
        self.tools.remove(tool="salary")
        self.assertEqual(client.text(id), "figure")
        scopes.clear()
        self.assertEqual(client.error("tasks/get", taskId=id)["data"], {"scopes": ["hr"]})
        self.assertNotIn("twisted_mcp/scopes", seen)


@attrs.define
class Order:
    count: int = attrs.field(validator=attrs.validators.not_(attrs.validators.in_([13])))
    note: str = ""


class Answers(TaskCase):
    def setUp(self):
        super().setUp()

        @self.tools.tool(task="required")
        async def order(call: Call) -> str:
            return str((await call.ask("What?", Order, key="order")).count)

        self.client = self.serve()
        self.id = self.client.begin("order")

    def test_one_that_is_incomplete_or_mistyped_is_refused_and_the_question_stays_open(self):
        for answer, words in (
            ({}, "action"),
            ({"action": "accept"}, '"count" is missing'),
            ({"action": "accept", "content": {"count": "many"}}, "must be an integer"),
        ):
            error = self.client.error(
                "tasks/update", taskId=self.id, inputResponses={"order": answer}
            )
            self.assertIn(words, error["message"])
            self.assertEqual(list(self.client.get(self.id)["inputRequests"]), ["order"])
        self.client.update(self.id, {"order": {"action": "accept", "content": {"count": "2"}}})
        self.assertEqual(self.client.text(self.id), "2")

    def test_one_that_only_the_class_refuses_is_asked_again_under_a_new_key(self):
        self.client.update(self.id, {"order": {"action": "accept", "content": {"count": 13}}})
        [key] = self.client.get(self.id)["inputRequests"]
        self.assertNotEqual(key, "order")
        self.client.update(self.id, {key: {"action": "accept", "content": {"count": 12}}})
        self.assertEqual(self.client.text(self.id), "12")
