"""The relay's timers, on a `Clock`: two HTTP servers in memory, on one bus."""

from types import SimpleNamespace

from ..http.memory import HTTPCase
from .test_bus import Bus

UPDATED = "notifications/resources/updated"


class RelayTests(HTTPCase):
    def setUp(self):
        super().setUp()
        self.members = []
        self.a, self.b = self.process(), self.process()
        self.session = self.client().initialize()

    def process(self):
        self.serve(bus=Bus(self.members), secrets=["shared"])
        return SimpleNamespace(
            site=self.site, server=self.server, service=self.service, desk=self.desk
        )

    def at(self, process):
        self.session.site = process.site
        return self.session

    def brokenCall(self):
        call = self.at(self.a).call("wait")
        self.a.desk.calls[0].progress(1)
        call.disconnect()
        return call.lastId

    def test_a_subscription_that_is_idle_for_hours_outlasts_its_process(self):
        self.at(self.a).listen("note://a")
        self.wait(3 * 3600, step=10)
        self.a.service.stopService()
        self.wait(5)
        stream = self.at(self.b).send("GET")
        self.b.server.notifyResourceUpdated("note://a")
        self.assertEqual(stream.notices, [UPDATED])

    def test_a_relayed_stream_ends_with_the_process_that_had_it(self):
        eventId = self.brokenCall()
        relayed = self.at(self.b).resume(eventId)
        self.wait(2)
        self.assertEqual((relayed.status, relayed.ended), (200, False))
        self.members.remove(self.a.server.bus)
        self.wait(1)
        # A stall of this process's own is not the other's silence.
        self.wait(5, step=5)
        self.assertFalse(relayed.ended)
        self.wait(3, step=0.25)
        self.assertTrue(relayed.ended)
        again = self.session.resume(eventId)
        self.wait(5, step=0.25)
        self.assertRefused(again, 400, "may have run")
        self.members.append(self.a.server.bus)

    def test_a_relayed_stream_is_closed_by_a_shutdown_and_can_be_resumed_again(self):
        eventId = self.brokenCall()
        relayed = self.at(self.b).resume(eventId)
        stopped = self.b.service.stopService()
        self.wait(5, step=0.25)
        self.successResultOf(stopped)
        self.assertTrue(relayed.closed)
        self.a.desk.waiting[0].callback("done")
        self.assertEqual(self.at(self.a).resume(eventId).text, "done")

    def test_polling_stops_when_the_client_leaves(self):
        eventId = self.brokenCall()
        self.at(self.b).resume(eventId).disconnect()
        heard = []
        Bus(self.members).connect(heard.append, None)
        self.wait(5)
        self.assertEqual(heard, [])

    def test_resuming_without_the_bus_is_unavailable_rather_than_lost(self):
        eventId = self.brokenCall()
        self.b.server.bus.broken = True
        self.assertRefused(self.at(self.b).resume(eventId), 503, "cannot be reached")
