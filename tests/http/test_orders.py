"""The promise, with events in random but repeatable orders."""

import re
from random import Random

from twisted.internet.defer import Deferred

from twisted_mcp import Caller

from .memory import NOVEMBER, HTTPCase, onBothFronts

_ANSWER = re.compile(rb'"id":([0-9]+),"(?:result|error)"')


@onBothFronts
class RandomOrders(HTTPCase):
    def test_every_request_that_is_waited_for_gets_one_answer(self):
        for seed in range(40):
            self.play(Random(seed), seed)

    def play(self, random, seed):
        logins = []

        def authenticate(request):
            if request.getHeader("X-Slow") is None:
                return Caller("ann")
            logins.append(Deferred())
            return logins[-1]

        self.serve(authenticate=authenticate, maxSessions=1, maxConcurrent=3, maxQueued=4)
        clients = [self.client(), self.client().initialize(), self.client().initialize()]
        waited, others = {}, []

        def ask(client):
            # Two in one write, so that ending the first starts the second.
            names = random.choices(["wait", "whoami", "confirm"], k=2)
            headers = random.choice([{}, {"X-Slow": "1"}, {"Accept": "application/json"}])
            data = [client.formatRequest("tools/call", {"name": each}, headers) for each in names]
            waited[client.connect().write(b"".join(data))] = client

        def fire(deferreds, value):
            if unfired := [each for each in deferreds if not each.called]:
                random.choice(unfired).callback(value)

        def leave(client):
            if connections := [*waited, *others]:
                connection = random.choice(connections)
                waited.pop(connection, None)
                connection.disconnect()

        def delete(client):
            if client.revision == NOVEMBER:
                client.send("DELETE")
                others.extend(each for each in waited if waited[each] is client)
                client.initialize()

        moves = [ask, ask, ask, leave, delete]
        moves += [
            lambda client: others.append(client.listen()),
            lambda client: fire(self.desk.waiting, "done"),
            lambda client: fire(logins, Caller("ann")),
            lambda client: [call.log("working") for call in self.desk.calls],
            lambda client: self.server.notifyToolsChanged(),
            lambda client: self.wait(random.choice([1, 16])),
        ]
        for _ in range(50):
            random.choice(moves)(random.choice(clients))
        self.service.stopService()
        self.wait(40)

        for connection in waited.keys() - others:
            answered = _ANSWER.findall(connection.raw)
            self.assertEqual(len(set(answered)), 2, (seed, connection.raw))
            self.assertEqual(len(answered), 2, (seed, connection.raw))
        self.assertTrue(self.inSite or all(each.closed for each in [*waited, *others]), seed)
        self.assertEqual(self.clock.getDelayedCalls(), [], seed)
        self.assertNotIn("failed", self.logText(), seed)
        self.logged.clear()
