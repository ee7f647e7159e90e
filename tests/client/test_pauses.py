"""Whatever the client or a gateway tries again by itself, it first waits as long as it was told."""

import json
from types import SimpleNamespace

import pytest
from twisted.internet.defer import succeed
from twisted.python.failure import Failure
from twisted.web.client import ResponseDone
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgent
from zope.interface import implementer

from tests.gateway.clocked.world import TASK, World
from tests.gateway.support import ERAS
from twisted_mcp._gateway.connections import source
from twisted_mcp.client import connect

from .scripted import DISCOVERED
from .test_http import RESULTS

NEW, OLD = ERAS
USUAL = RESULTS | {
    "server/discover": DISCOVERED | {"capabilities": {"tools": {"listChanged": True}}}
}
WORKING = TASK | {"resultType": "task", "taskId": "1", "status": "working"}
QUESTION = {"inputRequests": {"k": {"method": "roots/list"}}}
ASKING = WORKING | {"status": "input_required"} | QUESTION
BROKEN_OFF = b"id: 7\nretry: 1\ndata:\n\n"


def response(status, body, kind="application/json", **headers):
    def deliverBody(protocol):
        protocol.makeConnection(SimpleNamespace(stopProducing=lambda: None))
        protocol.dataReceived(body)
        protocol.connectionLost(Failure(ResponseDone()))

    headers = {name.replace("_", "-"): [it] for name, it in headers.items()}
    headers = Headers({"content-type": [kind], **headers})
    return SimpleNamespace(code=status, headers=headers, length=len(body), deliverBody=deliverBody)


@implementer(IAgent)
class Limiting:
    """A server in memory, which gives the `results` of each method in turn, and then 429."""

    def __init__(self, clock, results):
        self.clock, self.results, self.refused = clock, results, []

    def request(self, verb, uri, headers=None, bodyProducer=None):
        parts = []
        if bodyProducer is not None:
            bodyProducer.startProducing(SimpleNamespace(write=parts.append))
        message = json.loads(b"".join(parts) or "{}")
        kind = "resume" if headers.hasHeader("last-event-id") else verb.decode()
        return succeed(self.answer(message.get("method", kind), message))

    def answer(self, method, message):
        if method not in self.results and "id" not in message:
            return response(202 if message else 405, b"")
        if not (results := self.results.get(method, [USUAL.get(method, {})])):
            self.refused.append((method, self.clock.seconds()))
            return response(429, b"later", "text/plain", retry_after="40")
        if isinstance(result := results.pop(0), bytes):
            return response(200, result, "text/event-stream")
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return response(200, json.dumps(reply).encode())


POLL = {"tools/call": [WORKING], "tasks/get": []}
UPDATE = {"tools/call": [ASKING], "tasks/get": [ASKING], "tasks/update": []}
# Who asks, the server's revision, and its results. The last method is the one that is refused.
PLACES = {
    "a task's poll": ("client", NEW, POLL),
    "a task's answers": ("client", NEW, UPDATE),
    "a later round": ("client", NEW, {"tools/call": [{"resultType": "input_required"} | QUESTION]}),
    "the stream of notices": ("subscriber", OLD, {"GET": [BROKEN_OFF], "resume": []}),
    "resuming a call": ("client", OLD, {"tools/call": [BROKEN_OFF], "resume": []}),
    "a gateway's poll": ("gateway", NEW, POLL),
    "a gateway's answers": ("gateway", NEW, UPDATE),
    "a gateway's subscription": ("gateway", NEW, {"subscriptions/listen": []}),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_retry_keeps_to_retry_after(monkeypatch, place):
    who, revision, results = PLACES[place]
    world = World(monkeypatch, shared=True, roots=True)
    server = Limiting(world.clock, {method: list(each) for method, each in results.items()})

    def reach(*_, stderr=None, env=None, **options):
        options |= {"agent": server, "reactor": world.clock, "revision": revision}
        return connect("http://127.0.0.1/mcp", **options)

    if who == "gateway":
        monkeypatch.setattr(source, "spawn", reach)
        client = world.client("ann", revision=OLD, roots=[])
    else:
        client = world.result(reach(timeout=1000, roots=[]))
    world.begin(client.subscribe(print, tools=True) if who == "subscriber" else client.call("t"))
    world.wait(100)
    times = [time for method, time in server.refused if method == list(results)[-1]]
    assert [each - times[0] for each in times] == [0, 40, 80]
