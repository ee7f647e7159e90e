"""`tools/call` over HTTP, under wrk."""

import json
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.schemas import STATELESS
from tests.support.wire import callLine

from .contenders import BARE, MCP, OURS, started
from .figures import Figure, Target, expect

CONTENDERS = (OURS, MCP, BARE)
ROUNDS = 3
FIGURES = {
    "posts": Figure(
        "HTTP add(a, b), calls a second",
        [Target(1.7, MCP), Target(0.75, BARE)],
        higherIsBetter=True,
    )
}
_SCRIPT = Path(__file__).with_name("posts.lua")


def headersFor(method, name=None):
    return {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": STATELESS,
        "Mcp-Method": method,
        **({"Mcp-Name": name} if name else {}),
    }


def post(port, tool, **arguments):
    """The bytes of the reply."""
    url, body = f"http://127.0.0.1:{port}/mcp", callLine(1, tool, **arguments)
    request = Request(url, body, headersFor("tools/call", tool))
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return response.read()


def measure(name, quick):
    with started(name, overHTTP=True) as (_, port):
        reply = post(port, "add", a=2, b=3)
        expect(json.loads(reply)["result"]["structuredContent"], {"result": 5})
        headers = [f"-H{key}: {value}" for key, value in headersFor("tools/call", "add").items()]
        wrk = ["wrk", "-t1", "-c32", f"-d{1 if quick else 3}s", "-s", _SCRIPT, *headers]
        given = [f"http://127.0.0.1:{port}/mcp", "--", callLine(1, "add", a=2, b=3), reply]
        counts = json.loads(subprocess.check_output([*wrk, *given]).splitlines()[-1])
    expect(counts["wrong"], 0)
    return {"posts": counts["requests"] / counts["microseconds"] * 1e6}
