"""Servers that share a bus and a store of tasks."""

from ..extensions.tasks.case import TaskCase
from .test_bus import Bus


class BusAndTaskTests(TaskCase):
    def setUp(self):
        super().setUp()
        self.members = []
        self.near, self.far = (
            self.serveShared(bus=Bus(self.members), secrets=["shared"])[0] for _ in range(2)
        )
        for client in self.near, self.far:
            client.start(
                "subscriptions/listen", notifications={"resourceSubscriptions": ["note://a"]}
            )
            client.read()

    def test_cancelling_a_task_stops_it_at_once(self):
        self.far.result("tasks/cancel", taskId=self.near.begin())
        self.assertTrue(self.jobs[0].cancelled)

    def test_closing_leaves_the_bus_even_if_the_store_fails_to_close(self):
        self.near.server.tasks.close = lambda: 1 / 0
        self.successResultOf(self.near.server.close())
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)
        self.assertEqual(len(self.members), 1)
