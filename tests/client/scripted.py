"""A server played by hand, on the client's real line protocol and a `Clock`."""

import json

from twisted.internet.defer import succeed
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase
from zope.interface import implementer

from tests.support.schemas import STATELESS, check
from tests.support.wire import Transport
from twisted_mcp.client import connect

DISCOVERED = {"supportedVersions": [STATELESS], "capabilities": {"tools": {}}}


def initialized(revision="2025-11-25", **capabilities):
    return {
        "protocolVersion": revision,
        "capabilities": capabilities,
        "serverInfo": {"name": "old", "version": "1"},
    }


@implementer(IStreamClientEndpoint)
class Script:
    """An endpoint. What the client writes is checked against the official schemas."""

    def __init__(self):
        self.connections = 0

    def connect(self, factory):
        self.connections += 1
        self.transport, self._unread = Transport(), []
        self.protocol = self.transport.protocol = factory.buildProtocol(None)
        self.protocol.makeConnection(self.transport)
        return succeed(self.protocol)

    def read(self):
        lines = self.transport.value().splitlines()
        self.transport.clear()
        for message in map(json.loads, lines):
            method, meta = message.get("method", ""), message.get("params", {}).get("_meta", {})
            revision = STATELESS if len(meta) > 2 else "2025-11-25"
            check(revision, "JSONRPCMessage", message)
            if method and not method.startswith("tasks/"):
                kind = "ClientRequest" if "id" in message else "ClientNotification"
                check(revision, kind, message)
            self._unread.append(message)
        unread, self._unread = self._unread, []
        return unread

    def take(self, method):
        first, *self._unread = self.read()
        assert first.get("method") == method, first
        return first

    def write(self, data):
        self.protocol.dataReceived(data)

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def answer(self, method, result):
        request = self.take(method)
        self.send(id=request["id"], result=result)
        return request

    def refuse(self, method, code, data=None):
        self.send(id=self.take(method)["id"], error={"code": code, "message": "no", "data": data})


class ScriptedCase(SynchronousTestCase):
    def setUp(self):
        self.clock, self.server = Clock(), Script()

    def connecting(self, **options):
        return connect(self.server, reactor=self.clock, **options)

    def connected(self, **options):
        connecting = self.connecting(**options)
        self.server.answer("server/discover", DISCOVERED)
        return self.successResultOf(connecting)

    def connectedToOld(self, revision="2025-11-25", **options):
        connecting = self.connecting(revision=revision, **options)
        self.server.answer("initialize", initialized(revision))
        self.server.take("notifications/initialized")
        return self.successResultOf(connecting)

    def calling(self, client, outputSchema=None, **options):
        """A first call of the tool `t`, with the listing before it answered."""
        called = client.call("t", **options)
        self.listTool(outputSchema)
        return called

    def listTool(self, outputSchema=None):
        tool = {"name": "t", "inputSchema": {"type": "object"}, "outputSchema": outputSchema}
        self.server.answer("tools/list", {"tools": [tool]})

    def assertFails(self, deferred, kind, words):
        error = self.failureResultOf(deferred, kind).value
        self.assertIn(words, str(error))
        return error
