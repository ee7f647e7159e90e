"""`tools/call` over HTTP, under wrk."""

import json
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from tests.auth.issuer import AUDIENCE, ISSUER, Issuer, newKey
from tests.support.schemas import STATELESS
from tests.support.wire import callLine

from .contenders import BARE, MCP, OURS, TYPESCRIPT, started
from .figures import Figure, Target, expect

CONTENDERS = (OURS, MCP, TYPESCRIPT, BARE)
ROUNDS = 5
FIGURES = {
    "posts": Figure("HTTP add(a, b), calls a second", [Target(8, MCP)], higherIsBetter=True),
    "guardedPosts": Figure(
        "the same, ours with a JWT and its log", [Target(3.5, MCP)], higherIsBetter=True
    ),
}
# Node's compiler goes on improving an HTTP server under load for about this long.
NODE_WARM_SECONDS = 15
SUM = {"a": 2, "b": 3}
_SCRIPT = Path(__file__).with_name("posts.lua")


def headersFor(method, name=None):
    return {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": STATELESS,
        "Mcp-Method": method,
        **({"Mcp-Name": name} if name else {}),
    }


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def post(port, tool, headers=None, **arguments):
    body = callLine(1, tool, **arguments)
    return send(port, body, headersFor("tools/call", tool) | (headers or {}))


def send(port, body, headers):
    """The bytes of the reply."""
    request = Request(f"http://127.0.0.1:{port}/mcp", body, headers)
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return response.read()


def measure(name, quick):
    rate = rateOf(name, quick)
    if name == MCP:
        # It runs with neither, and stands in that row as the mark to compare with.
        return {"posts": rate, "guardedPosts": rate}
    if name != OURS:
        return {"posts": rate}
    with Issuer() as issuer:
        issuer.keys = [newKey("first", "RSA")]
        flags = ["--jwks", issuer.url, "--issuer", ISSUER, "--resource", AUDIENCE, "--log-requests"]
        tokens = [issuer.token(scope="orders:read orders:write")]
        return {"posts": rate, "guardedPosts": rateOf(name, quick, flags, tokens)}


def rateOf(name, quick, flags=(), tokens=()):
    with started(name, overHTTP=True, flags=flags) as (_, port):
        load = loadOn(port, tokens)
        if not quick:
            load(NODE_WARM_SECONDS if name == TYPESCRIPT else 1)
        return load(1 if quick else 3)


def loadOn(port, tokens=(), tool="add", arguments=SUM):
    """A function that keeps the server busy for some seconds, and gives its calls a second.

    Each token has made a call by then, so whatever a gateway starts for its caller is running.
    """
    [reply] = {post(port, tool, it, **arguments) for it in [*map(bearer, tokens)] or [None]}
    expect(json.loads(reply.removeprefix(b"data:"))["result"]["structuredContent"], {"result": 5})
    wrk = ["wrk", "-t1", "-c32", "--timeout=60s", "-s", _SCRIPT]
    wrk += [f"-H{key}: {value}" for key, value in headersFor("tools/call", tool).items()]
    given = [f"http://127.0.0.1:{port}/mcp", "--", callLine(1, tool, **arguments), reply, *tokens]

    def load(seconds):
        output = subprocess.check_output([*wrk, f"-d{seconds}s", *given])
        counts = json.loads(output.splitlines()[-1])
        expect(counts["wrong"], 0)
        return counts["requests"] / counts["microseconds"] * 1e6

    return load
