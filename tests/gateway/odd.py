"""An upstream of the handshake era that sends what we would not. It may ignore all but SIGKILL."""

import json
import os
import signal
import sys
import time

OBJECT = {"type": "object"}
TOOLS = [
    {"name": "a/b", "inputSchema": OBJECT, "x-vendor": [1], "_meta": {"a/b": None}},
    {"name": "rows", "inputSchema": OBJECT, "outputSchema": {"type": "array"}},
    {"name": "bare", "description": None, "title": 5},
    {"name": "marked", "inputSchema": OBJECT | {"properties": {"a": {"x-mcp-header": "a b"}}}},
    {"inputSchema": OBJECT},
    {"name": None},
    "neither",
    {"name": "pid", "inputSchema": OBJECT},
]
RAW = {
    "content": [{"type": "hologram"}, {"type": "resource_link", "uri": "far:away", "name": "n"}],
    "isError": True,
    "x-vendor": {"kept": 1.5},
    "_meta": {"a/b": 1},
}


def resultOf(method, params):
    if method == "tools/call":
        given = {"rows": {"content": [], "structuredContent": [1]}, "a/b": RAW}
        text = json.dumps([os.getpid(), params])
        return given.get(params["name"], {"content": [{"type": "text", "text": text}]})
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": each} for each in "ab"]}
    return {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"resources": {}}},
        "tools/list": {"tools": TOOLS},
        "resources/list": {"resources": [{"name": "lost"}, {"uri": "note://today"}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "tree:{/path*}"}]},
    }.get(method)


if __name__ == "__main__":
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            result = resultOf(message["method"], message.get("params"))
            outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
    time.sleep(120 if "stubborn" in sys.argv else 0)
