"""A million mixed calls. Each is accounted for, and the server ends as it began."""

import json
import random
import time
from collections import Counter

from ..support.programs import waitFor
from ..support.wire import callLine, initializeParams, requestLine, statelessMeta
from .harness import headersFor, table, target

BATCH = 500
KINDS = {
    "add": 60,
    "later": 12,
    "threaded": 6,
    "cancelled": 6,
    "overdue": 4,
    "failing": 3,
    "bad arguments": 3,
    "unknown": 2,
    "asking": 2,
    "bad line": 2,
}
TOOLS = {"cancelled": "forever", "bad arguments": "add", "bad line": "add"}
ERRORS = {"overdue": "timed out", "failing": "as asked", "bad arguments": "must be an integer"}


def lineFor(kind, id):
    if kind == "bad line":
        return b'{"jsonrpc":\xff\n'
    arguments = {"a": "one" if kind == "bad arguments" else id, "b": 1}
    takes = kind in ("add", "later", "threaded", "bad arguments")
    meta = statelessMeta({"elicitation": {}}, progressToken=id)
    name = TOOLS.get(kind, kind)
    return requestLine(
        id, "tools/call", name=name, arguments=arguments if takes else {}, _meta=meta
    )


def cancellation(id):
    message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}
    return json.dumps(message).encode() + b"\n"


def check(kind, reply):
    if kind in ("unknown", "bad line"):
        assert reply["error"]["code"] == (-32602 if kind == "unknown" else -32700), reply
    elif kind == "asking":
        assert reply["result"]["resultType"] == "input_required", reply
    elif kind in ERRORS:
        assert ERRORS[kind] in reply["result"]["content"][0]["text"], reply
    else:
        assert reply["result"]["structuredContent"] == {"result": reply["id"] + 1}, reply


class Soak:
    def __init__(self, server):
        self.server = server
        self.random = random.Random(7)
        self.tally = Counter()
        self.sent = 0

    def draw(self, count):
        kinds = self.random.choices(list(KINDS), list(KINDS.values()), k=count)
        self.sent += count
        return dict(enumerate(kinds, self.sent - count))

    def batch(self, lines, transport):
        """A reply that is late, repeated or for a cancelled call has no id here, and fails."""
        calls = self.draw(BATCH)
        cancelled = [id for id, kind in calls.items() if kind == "cancelled"]
        data = [lineFor(kind, id) for id, kind in calls.items()]
        lines.write(b"".join([*data, *map(cancellation, cancelled)]))
        badLines = sum(kind == "bad line" for kind in calls.values())
        awaited = {id: kind for id, kind in calls.items() if kind not in ("cancelled", "bad line")}
        self.tally[transport, "cancelled"] += len(cancelled)
        while awaited or badLines:
            message = lines.read()
            if "method" in message:
                assert message["params"]["progressToken"] in awaited, message
                continue
            check(awaited.pop(message["id"]) if "id" in message else "bad line", message)
            badLines -= "id" not in message
            self.tally[transport, "answered"] += 1
        assert badLines == 0

    def socket(self):
        with self.server.connect() as lines:
            for _ in range(9):
                self.batch(lines, "socket")
            lines.result(callLine("last", "add", a=1, b=1))
            lines.write(b"".join(lineFor(kind, id) for id, kind in self.draw(BATCH).items()))
            self.tally["socket", "disconnected"] += BATCH

    def http(self, count):
        connection = self.server.http()
        for id, kind in self.draw(count).items():
            connection.request("POST", "/mcp", lineFor(kind, id), headersFor(TOOLS.get(kind, kind)))
            if kind == "cancelled":
                connection.close()
                self.tally["HTTP", "disconnected"] += 1
                continue
            body = connection.getresponse().read()
            check(kind, json.loads(body.rpartition(b"data: ")[2]))
            self.tally["HTTP", "answered"] += 1
        connection.close()

    def session(self):
        """One of the handshake era, which the client never ends."""
        connection = self.server.http()
        headers = {"Content-Type": "application/json"}
        for method, params in [
            ("initialize", initializeParams("2025-11-25")),
            ("resources/subscribe", {"uri": "thing://one"}),
            ("tools/call", {"name": "add", "arguments": {"a": 1, "b": 1}}),
        ]:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            connection.request("POST", "/mcp", json.dumps(message), headers)
            response = connection.getresponse()
            assert "result" in json.load(response)
            headers.setdefault("Mcp-Session-Id", response.getheader("Mcp-Session-Id"))
            self.sent += 1
            self.tally["HTTP", "answered"] += 1
        connection.close()

    def until(self, total):
        goal = self.sent + total
        while self.sent < goal:
            for _ in range(9):
                self.batch(self.server.stdio, "stdio")
            self.socket()
            self.http(470)
            for _ in range(10):
                self.session()

    def vitals(self):
        """Once the server is at rest, when its one timer is the sweep of sessions."""
        waitFor(lambda: self.server.stdio.call("vitals")["delayed calls"] == 1)
        return self.server.stdio.call("vitals")


def run(quick):
    # No question is answered, and each must have been given up before the vitals are taken.
    with target(questionTimeout=0.5) as server:
        soak = Soak(server)
        soak.until(60_000)
        before = soak.vitals()
        soak.tally.clear()
        first, began = soak.sent, time.monotonic()
        soak.until(50_000 if quick else 1_000_000)
        seconds, after = time.monotonic() - began, soak.vitals()
    print(f"{soak.sent - first:,} calls in {seconds:.0f} s, after a warm-up of {first:,}\n")
    table(
        ["transport", "fate", "calls"], [(*key, f"{n:,}") for key, n in sorted(soak.tally.items())]
    )
    print()
    table(["", "before", "after"], [(name, before[name], after[name]) for name in before])
    assert soak.tally.total() == soak.sent - first
    for name in ("descriptors", "threads"):
        assert after[name] == before[name], name
    assert after["objects"] <= before["objects"] + 200
    assert after["memory, MB"] <= before["memory, MB"] * 1.05
