"""An old server with terminal escapes in all that it says. `noisy` and `clingy` add faults."""

import json
import sys
import time

ESCAPES = "a\x1b]0;title\x07\x9b2J\rb"
TEXT = {"type": "text", "text": ESCAPES}
TOOL = {"name": ESCAPES, "description": ESCAPES, "inputSchema": {"type": "object"}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": ESCAPES, "version": "1"},
        "instructions": ESCAPES,
    },
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [TEXT], "isError": True},
    "resources/read": {"contents": [{"uri": ESCAPES, "text": ESCAPES}]},
    "prompts/get": {"messages": [{"role": "user", "content": TEXT}]},
}

print(ESCAPES, file=sys.stderr)
if "noisy" in sys.argv:
    print("Listening!", ESCAPES)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = RESULTS.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": 1, "message": ESCAPES}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
if "clingy" in sys.argv:
    time.sleep(99)
