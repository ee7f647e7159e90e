"""Servers on a bus of the user's own."""

import gc

from twisted.internet.task import Clock
from twisted.logger import capturedLogs, formatEvent, globalLogPublisher
from twisted.trial.unittest import SynchronousTestCase
from zope.interface import implementer

from twisted_mcp import Server, Toolset
from twisted_mcp.interfaces import IBus

from ..support.wire import Wire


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


class BusTests(SynchronousTestCase):
    """Every test also shows that closing leaves no timer, and that no error went unhandled."""

    def setUp(self):
        self.clock, self.members, self.servers, self.events = Clock(), [], [], []
        globalLogPublisher.addObserver(self.events.append)
        self.addCleanup(globalLogPublisher.removeObserver, self.events.append)
        self.near, self.far = (
            self.serve(bus=Bus(self.members), secrets=["shared"]) for _ in range(2)
        )
        for client in self.near, self.far:
            wanted = {"resourceSubscriptions": ["note://a"]}
            client.start("subscriptions/listen", notifications=wanted)
            client.read()

    def tearDown(self):
        for server in self.servers:
            closed = server.close()
            self.clock.pump([0.5] * 6)
            self.successResultOf(closed)
        self.assertEqual(self.clock.getDelayedCalls(), [])
        gc.collect(1)

    def serve(self, **settings):
        server = Server(Toolset(), reactor=self.clock, **settings)
        self.servers.append(server)
        server.startService()
        return Wire(server)

    def logged(self):
        return "\n".join(map(formatEvent, self.events))

    def heard(self):
        return [[each["params"]["uri"] for each in side.read()] for side in (self.near, self.far)]

    def test_a_notice_is_heard_once_everywhere(self):
        self.near.server.notifyResourceUpdated("note://a")
        self.near.server.notifyResourceUpdated("note://unwatched")
        self.assertEqual(self.heard(), [["note://a"], ["note://a"]])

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

    def test_a_bus_without_a_secret_is_refused(self):
        with capturedLogs() as events:
            self.serve(bus=Bus([]), secrets=[]).error("tools/list")
        self.assertIn("TWISTED_MCP_SECRET", formatEvent(events[0]))
