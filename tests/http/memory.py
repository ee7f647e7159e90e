"""A hand-driven HTTP client on a real listener or Site, in memory and on a `Clock`."""

import gc
import json
import sys
from itertools import count
from typing import Annotated

from twisted.internet.address import IPv4Address
from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import ConnectionDone
from twisted.internet.task import Clock
from twisted.internet.testing import StringTransport
from twisted.logger import formatEvent, globalLogPublisher
from twisted.python.failure import Failure
from twisted.trial.unittest import SynchronousTestCase
from twisted.web.resource import Resource
from twisted.web.server import Site

from twisted_mcp import Call, Header, Server, Toolset
from twisted_mcp.web import HTTPService, MCPResource

from ..support.leftovers import NOTHING, heldBy
from ..support.schemas import STATELESS, checkFromServer
from ..support.wire import initializeParams, statelessMeta, textOf

NOVEMBER = "2025-11-25"
BUSY = -31001


class Socket(StringTransport):
    """Closes when asked. While `stalled`, it fills up as a real one does."""

    stalled = aborted = False

    def write(self, data):
        if not self.disconnected:
            super().write(data)
            if self.stalled and self.io.tell() > 2**16 and self.producer is not None:
                self.producer.pauseProducing()

    def writeSequence(self, data):
        self.write(b"".join(data))

    def pauseProducing(self):
        self.producerState = "paused"

    def resumeProducing(self):
        self.producerState = "producing"

    def loseConnection(self):
        self.disconnecting = True
        if not self.stalled:
            self.clock.callLater(0, self.drop)

    def abortConnection(self):
        self.disconnecting = self.aborted = True
        self.clock.callLater(0, self.drop)

    def drop(self):
        if not self.disconnected:
            self.disconnected = self.disconnecting = True
            self.protocol.connectionLost(Failure(ConnectionDone()))


class Connection:
    """One connection, read as its first response. Every message is checked against a schema."""

    def __init__(self, site, clock, host="127.0.0.1"):
        self.revision, self.method = STATELESS, None
        self.socket = Socket(peerAddress=IPv4Address("TCP", host, 50000))
        self.socket.clock = clock
        self.socket.protocol = site.buildProtocol(self.socket.getPeer())
        self.socket.protocol.makeConnection(self.socket)

    def write(self, data):
        self.socket.protocol.dataReceived(data)
        return self

    def disconnect(self):
        self.socket.drop()

    def catchUp(self):
        """Read everything that was waiting, and give it."""
        data = self.raw
        self.socket.clear()
        self.socket.producer.resumeProducing()
        return data

    @property
    def raw(self):
        return self.socket.value()

    @property
    def closed(self):
        return self.socket.disconnecting

    @property
    def status(self):
        return int(self.raw[9:12]) if self.raw else None

    @property
    def headers(self):
        lines = self.raw.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")[1:]
        return {name.lower(): value for name, value in (each.split(": ", 1) for each in lines)}

    @property
    def body(self):
        rest = self.raw.partition(b"\r\n\r\n")[2]
        if "transfer-encoding" not in self.headers:
            return rest[: int(self.headers.get("content-length", len(rest)))]
        body = b""
        while rest and not rest.startswith(b"0\r\n"):
            size, _, rest = rest.partition(b"\r\n")
            body, rest = body + rest[: int(size, 16)], rest[int(size, 16) + 2 :]
        return body

    @property
    def isStream(self):
        return self.headers.get("content-type") == "text/event-stream"

    @property
    def ended(self):
        return self.raw.endswith(b"\r\n0\r\n\r\n") if self.isStream else bool(self.raw)

    @property
    def events(self):
        blocks = [each for each in self.body.decode().split("\n\n") if each not in ("", ":")]
        return [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]

    @property
    def lastId(self):
        return [event["id"] for event in self.events if "id" in event][-1]

    @property
    def messages(self):
        if self.isStream:
            found = [json.loads(event["data"]) for event in self.events if event.get("data")]
        else:
            assert not self.body or self.headers["content-type"] == "application/json"
            found = [json.loads(self.body)] if self.body else []
        for each in found:
            for message in each if isinstance(each, list) else [each]:
                checkFromServer(self.revision, message, self.method)
        return found

    @property
    def notices(self):
        return [each["method"] for each in self.messages if "method" in each]

    @property
    def result(self):
        assert "result" in self.messages[-1], self.messages
        return self.messages[-1]["result"]

    @property
    def error(self):
        assert "error" in self.messages[-1], self.messages
        return self.messages[-1]["error"]

    @property
    def text(self):
        return textOf(self.result)


class Client:
    """Speaks the stateless revision until `initialize`. Each request has its own connection."""

    def __init__(self, site, clock, path="/mcp", host="127.0.0.1", headers=None):
        self.site, self.clock, self.path, self.host = site, clock, path, host
        self.headers = {
            "Host": "localhost:8080",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **(headers or {}),
        }
        self.revision, self.capabilities = STATELESS, {}
        self._ids = count(1)

    def connect(self):
        connection = Connection(self.site, self.clock, self.host)
        connection.revision = self.revision
        return connection

    def format(self, verb, body=b"", headers=None, path=None):
        """A request as bytes. A header whose value is `None` is left out."""
        headers = self.headers | {"Content-Length": len(body)} | (headers or {})
        lines = [f"{name}: {value}" for name, value in headers.items() if value is not None]
        head = "\r\n".join([f"{verb} {path or self.path} HTTP/1.1", *lines, "", ""])
        return head.encode("latin-1") + body

    def formatRequest(self, method, params=None, headers=None, path=None, size=0):
        params, mirrors = dict(params or {}), {}
        if self.revision == STATELESS:
            params["_meta"] = statelessMeta(self.capabilities) | params.get("_meta", {})
            name = params.get("name", params.get("uri"))
            mirrors = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method, "Mcp-Name": name}
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        body = json.dumps(message).encode().ljust(size)
        return self.format("POST", body, mirrors | (headers or {}), path)

    def send(self, verb, body=b"", headers=None, path=None):
        return self.connect().write(self.format(verb, body, headers, path))

    def post(self, message, headers=None):
        return self.send("POST", json.dumps(message).encode(), headers)

    def request(self, method, params=None, headers=None, path=None, size=0):
        connection = self.connect()
        connection.method = method
        return connection.write(self.formatRequest(method, params, headers, path, size))

    def notify(self, method, **params):
        return self.post({"jsonrpc": "2.0", "method": method, "params": params})

    def call(self, name, arguments=None, headers=None, **more):
        params = {"name": name, "arguments": arguments or {}, "_meta": {"progressToken": "p"}}
        return self.request("tools/call", params, headers, **more)

    def add(self, headers=None, **more):
        return self.call("add", {"a": 1, "b": 2}, headers, **more)

    def listen(self, *uris):
        """Hear of changes to the tools and to `uris`, in either era."""
        if self.revision == STATELESS:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": list(uris)}
            return self.request("subscriptions/listen", {"notifications": wanted})
        for uri in uris:
            self.request("resources/subscribe", {"uri": uri})
        return self.send("GET")

    def resume(self, eventId):
        return self.send("GET", headers={"Last-Event-ID": eventId})

    def initialize(self, revision=NOVEMBER, capabilities=None):
        self.revision = revision
        response = self.request("initialize", initializeParams(revision, capabilities))
        assert response.result["protocolVersion"] == revision
        response.disconnect()
        self.headers["Mcp-Session-Id"] = response.headers["mcp-session-id"]
        self.headers["MCP-Protocol-Version"] = revision
        acknowledged = self.notify("notifications/initialized")
        assert acknowledged.status == 202
        acknowledged.disconnect()
        return self


class Port:
    """An endpoint and its port, which only keep the factory."""

    def __init__(self, host="127.0.0.1"):
        self.host, self.listening = host, False

    def listen(self, factory):
        self.factory, self.listening = factory, True
        return succeed(self)

    def getHost(self):
        return IPv4Address("TCP", self.host, 8080)

    def stopListening(self):
        self.listening = False


class Desk:
    """A toolset whose slow calls a test finishes by hand."""

    tools = Toolset("desk")

    def __init__(self):
        self.waiting, self.calls, self.cancelled = [], [], 0

    @tools.tool
    def add(self, a: int, b: int) -> int:
        return a + b

    @tools.tool
    def wait(self, call: Call) -> Deferred[str]:
        self.calls.append(call)
        self.waiting.append(Deferred(self._cancel))
        return self.waiting[-1]

    @tools.tool
    def fill(self, size: int) -> str:
        return "x" * size

    @tools.tool
    def route(
        self,
        region: Annotated[str, Header("Region")] = "",
        shard: Annotated[int, Header("Shard")] = 0,
    ) -> str:
        return f"{region}/{shard}"

    @tools.tool
    def whoami(self, call: Call) -> str:
        return call.caller.name if call.caller else "nobody"

    @tools.tool
    async def confirm(self, call: Call) -> str:
        await call.ask("Sure?")
        return "confirmed"

    @tools.resource("note://{name}")
    def note(self, name: str) -> str:
        return name

    def _cancel(self, deferred):
        self.cancelled += 1


class HTTPCase(SynchronousTestCase):
    """After each test, what it served is stopped and must have left nothing behind."""

    # Whether `serve` puts the resource in a Site, and not on our own listener.
    inSite = False

    def setUp(self):
        self.clock = Clock()
        self.logged = []
        observer = self.logged.append
        globalLogPublisher.addObserver(observer)
        self.addCleanup(globalLogPublisher.removeObserver, observer)
        self.addCleanup(self._checkNothingIsLeft)

    def makeServer(self, *toolsets, **settings):
        self.desk = Desk()
        self.server = Server([self.desk.tools, *toolsets], reactor=self.clock, **settings)
        self.addCleanup(self._close, self.server)
        return self.server

    def serve(self, *toolsets, authenticate=None, hosts=(), origins=(), **settings):
        """Start a service, and give a client of it."""
        server, port = self.makeServer(*toolsets, **settings), Port()
        self.resource = MCPResource(server, authenticate=authenticate, hosts=hosts, origins=origins)
        self.service = server if self.inSite else HTTPService(self.resource, port)
        self.service.startService()
        self.addCleanup(self._stop, self.service)
        self.site = self._siteOf(self.resource) if self.inSite else port.factory
        return self.client()

    def client(self, **options):
        return Client(self.site, self.clock, **options)

    def eras(self, **options):
        return [self.client(**options), self.client(**options).initialize()]

    def wait(self, seconds, step=1):
        self.clock.pump([step] * int(seconds / step) + [0])

    def logText(self):
        return "\n".join(formatEvent(event) + repr(event) for event in self.logged)

    def assertRefused(self, response, status, words):
        self.assertEqual(response.status, status, response.raw)
        self.assertIn(words, response.error["message"])

    def _siteOf(self, resource):
        root = Resource()
        root.putChild(b"mcp", resource)
        return Site(root, timeout=None, reactor=self.clock)

    def _stop(self, service):
        stopped = service.stopService()
        self.wait(40)
        self.successResultOf(stopped)

    def _close(self, server):
        closed = server.close()
        self.wait(3)
        self.successResultOf(closed)
        self.assertEqual(heldBy(server), NOTHING)

    def _checkNothingIsLeft(self):
        # The youngest generations are enough to have a forgotten failure logged.
        gc.collect(1)
        self.assertEqual(self.clock.getDelayedCalls(), [])


def onBothFronts(case):
    """Have a class's tests run a second time, with the resource in a Site."""
    twin = type(f"{case.__name__}InSite", (case,), {"inSite": True, "__module__": case.__module__})
    setattr(sys.modules[case.__module__], twin.__name__, twin)
    return case
