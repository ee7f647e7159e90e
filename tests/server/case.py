"""The base of the tests that drive a toolset through the wire, in either era."""

import gc

from twisted.internet.defer import Deferred
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import Toolset

from ..support.leftovers import NOTHING, heldBy
from ..support.schemas import HANDSHAKES, STATELESS
from ..support.wire import Wire

HANDSHAKE = HANDSHAKES[0]
ASKABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
INVALID_PARAMS, INTERNAL_ERROR, BUSY, RATE_LIMITED = -32602, -32603, -31001, -31002


def accept(**content):
    return {"action": "accept", "content": content}


def methodsOf(messages):
    return [message.get("method") for message in messages]


class Pending:
    """Deferreds for handlers to wait on, and a record of those that were cancelled."""

    def __init__(self):
        self.started = {}
        self.cancelled = []

    def __call__(self, name="it"):
        self.started[name] = Deferred(lambda _: self.cancelled.append(name))
        return self.started[name]

    def finish(self, name="it", result="done"):
        self.started[name].callback(result)


class FeatureCase(SynchronousTestCase):
    """Each test ends by disconnecting, after which no timer, slot or subscriber may be left."""

    revision = STATELESS

    def setUp(self):
        self.tools = Toolset("tests")
        self.pending = Pending()
        self._wires = []

    def tearDown(self):
        for wire in self._wires:
            wire.disconnect()
        for wire in self._wires:
            self.assertEqual(heldBy(wire.server), NOTHING)
            self.successResultOf(wire.server.close())
            self.assertEqual(wire.clock.getDelayedCalls(), [])
        # An unhandled failure is logged, and so fails the test, only once it is collected.
        self.__dict__.pop("pending")
        gc.collect(1)

    @property
    def stateless(self):
        return self.revision == STATELESS

    def connect(self, served=None, capabilities=ASKABLE, **settings):
        self._wires.append(Wire(served or self.tools, self.revision, capabilities, **settings))
        return self._wires[-1]

    def watch(self, wire, *uris):
        """Ask for every list change and for updates of `uris`, as this era does."""
        if not self.stateless:
            for uri in uris:
                wire.result("resources/subscribe", uri=uri)
            return None
        lists = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}
        wanted = lists | {"resourceSubscriptions": list(uris)}
        id = wire.start("subscriptions/listen", notifications=wanted)
        self.assertEqual(methodsOf(wire.read()), ["notifications/subscriptions/acknowledged"])
        return id

    def converse(self, wire, answer, method="tools/call", **params):
        """The final reply to a request whose questions `answer` answers, as this era does.

        The parameters of each round's questions are left in `self.rounds`.
        """
        self.rounds = []
        id = wire.start(method, **params)
        while True:
            reply = wire.reply(id)
            if reply is None:
                questions = [message for message in wire.read() if "id" in message]
                self.assertTrue(questions, "there is neither a reply nor a question")
                self.rounds.append([question["params"] for question in questions])
                for question in questions:
                    wire.answer(question, answer(question))
            elif questions := reply.get("result", {}).get("inputRequests"):
                self.rounds.append([question["params"] for question in questions.values()])
                answers = {key: answer(question) for key, question in questions.items()}
                state = reply["result"]["requestState"]
                id = wire.start(method, **params, inputResponses=answers, requestState=state)
            else:
                return reply

    def names(self, wire, kind="tools"):
        return [each["name"] for each in wire.result(f"{kind}/list")[kind]]
