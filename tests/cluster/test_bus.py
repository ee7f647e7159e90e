"""Servers on a bus of the user's own."""

from zope.interface import implementer

from twisted_mcp.interfaces import IBus

from ..extensions.tasks.case import TaskCase


@implementer(IBus)
class Bus:
    def __init__(self, members):
        self.members = members
        self.broken = False

    def connect(self, receive, missed):
        self.receive, self.missed = receive, missed
        self.members.append(self)

    async def publish(self, event):
        if self.broken:
            raise OSError("the cable is cut")
        for member in self.members:
            member.receive(event)

    def disconnect(self):
        self.members.remove(self)


class BusTests(TaskCase):
    def setUp(self):
        super().setUp()
        self.members = []
        self.near, self.far = (
            self.serveShared(bus=Bus(self.members), secrets=["shared"])[0] for _ in range(2)
        )
        for client in self.near, self.far:
            wanted = {"resourceSubscriptions": ["note://a"]}
            client.start("subscriptions/listen", notifications=wanted)
            client.read()

    def heard(self):
        return [[each["params"]["uri"] for each in side.read()] for side in (self.near, self.far)]

    def test_a_notice_is_heard_once_everywhere(self):
        self.near.server.notifyResourceUpdated("note://a")
        self.near.server.notifyResourceUpdated("note://unwatched")
        self.assertEqual(self.heard(), [["note://a"], ["note://a"]])

    def test_cancelling_a_task_stops_it_at_once(self):
        self.far.result("tasks/cancel", taskId=self.near.begin())
        self.assertTrue(self.jobs[0].cancelled)

    def loseNotices(self):
        self.members[0].broken = True
        for _ in range(2):
            self.near.server.notifyResourceUpdated("note://a")
        self.assertEqual(self.heard(), [["note://a"] * 2, []])
        self.assertEqual(self.logged().count("the cable is cut"), 1)
        self.members[0].broken = False

    def test_a_process_that_was_cut_off_has_the_others_catch_up(self):
        self.loseNotices()
        self.members[0].missed()
        self.assertEqual(self.heard(), [["note://a"], ["note://a"]])

    def test_a_lost_notice_is_made_up_for_with_the_next(self):
        self.loseNotices()
        self.near.server.notifyResourceUpdated("note://unwatched")
        self.assertEqual(self.heard(), [[], ["note://a"]])

    def test_an_unknown_event_is_ignored_and_a_garbled_one_is_logged(self):
        self.members[0].receive(b'{"kind":"of a later release","from":"other"}')
        self.members[0].receive(b"garbled")
        self.assertEqual((len(self.flushLoggedErrors()), self.heard()), (1, [[], []]))

    def test_closing_leaves_the_bus_even_if_the_store_fails_to_close(self):
        self.near.server.tasks.close = lambda: 1 / 0
        self.successResultOf(self.near.server.close())
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)
        self.assertEqual(len(self.members), 1)

    def test_a_bus_without_a_secret_is_refused(self):
        self.serve(bus=Bus([]), secrets=[]).error("tools/list")
        [failure] = self.flushLoggedErrors(ValueError)
        self.assertIn("TWISTED_MCP_SECRET", failure.getErrorMessage())
