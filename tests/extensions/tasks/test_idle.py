"""A server is not idle while exiting would lose a task."""

import os

from twisted_mcp._app.server import assemblerOf

from ..multibroker.test_broker import OFFER, SHUTDOWN, VARIABLE
from .case import CAPABLE, TaskCase


class IdleExit(TaskCase):
    def underBroker(self, wire):
        self.patch(os, "environ", {VARIABLE: "stdio"})
        wire.capabilities = CAPABLE | {"extensions": CAPABLE["extensions"] | OFFER["extensions"]}
        assemblerOf(wire.server).current().adoptHost(wire.protocol)
        return wire

    def accepts(self, wire):
        wire.server.requestIdleExit()
        return wire.result(SHUTDOWN)["accepted"]

    def test_it_is_declined_until_the_end_of_a_task_in_memory_has_been_fetched(self):
        wire = self.underBroker(self.serve())
        id = wire.begin()
        self.assertFalse(self.accepts(wire))
        self.jobs[0].done.callback("done")
        self.assertFalse(self.accepts(wire))
        self.assertEqual(wire.text(id), "done")
        self.assertTrue(self.accepts(wire))

    def test_it_is_declined_while_a_task_in_memory_waits_for_an_answer_until_it_expires(self):
        wire = self.underBroker(self.serve(taskLifetime=60))
        self.assertEqual(wire.status(wire.begin("greet")), "input_required")
        self.assertFalse(self.accepts(wire))
        self.wait(61)
        self.assertTrue(self.accepts(wire))

    def test_a_stored_task_holds_it_back_only_while_it_runs(self):
        wire = self.underBroker(self.serveShared()[0])
        wire.begin()
        self.assertFalse(self.accepts(wire))
        self.jobs[0].done.callback("done")
        self.assertTrue(self.accepts(wire))
