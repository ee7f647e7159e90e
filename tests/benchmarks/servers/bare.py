"""The floor: Twisted decodes, calls and encodes, and checks nothing.

bare.py [PORT]
"""

import json
import sys
from dataclasses import dataclass

from msgspec.json import encode
from twisted.internet import reactor
from twisted.internet.protocol import Protocol
from twisted.internet.stdio import StandardIO


@dataclass
class Row:
    id: int
    name: str
    score: float


TOOLS = {
    "add": lambda a, b: a + b,
    "rows": lambda count: [Row(n, f"row {n}", n + 0.5) for n in range(count)],
    "length": lambda text: len(text),
    "sleep": lambda seconds: "slept",
}


def answer(request):
    value = TOOLS[request["params"]["name"]](**request["params"]["arguments"])
    content = [{"type": "text", "text": value if type(value) is str else encode(value).decode()}]
    result = {"content": content, "structuredContent": {"result": value}}
    return encode({"jsonrpc": "2.0", "id": request["id"], "result": result}) + b"\n"


class Lines(Protocol):
    def connectionMade(self):
        self.unfinished = []

    def dataReceived(self, data):
        self.unfinished.append(data)
        if b"\n" not in data:
            return
        *lines, rest = b"".join(self.unfinished).split(b"\n")
        self.unfinished = [rest]
        for line in lines:
            request = json.loads(line.decode())
            if seconds := request["params"]["arguments"].get("seconds"):
                reactor.callLater(seconds, self.transport.write, answer(request))
            else:
                self.transport.write(answer(request))


def serveHTTP(port):
    from twisted.web.resource import Resource
    from twisted.web.server import Site

    class Calls(Resource):
        isLeaf = True

        def render_POST(self, request):
            request.setHeader(b"content-type", b"application/json")
            body = answer(json.loads(request.content.read()))
            request.setHeader(b"content-length", b"%d" % len(body))
            return body

    site = Site(Calls())
    site.log = lambda request: None
    reactor.listenTCP(port, site, backlog=2048, interface="127.0.0.1")


if __name__ == "__main__":
    serveHTTP(int(sys.argv[1])) if sys.argv[1:] else StandardIO(Lines())
    reactor.run()
