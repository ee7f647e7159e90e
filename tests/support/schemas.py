"""Checking messages against the official schema of each revision, where it is at hand."""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema_rs

FOLDER = os.environ.get("MCP_SCHEMA_DIR")
STATELESS = "2026-07-28"
HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REVISIONS = (STATELESS, *HANDSHAKES)

_RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
    "subscriptions/listen": "SubscriptionsListenResult",
}

_OF_EXTENSIONS = ("anyevent-mcp/", "notifications/locks/")


@cache
def _validator(document, definition):
    schema = json.loads((Path(FOLDER) / document / "schema.json").read_text())
    section = "$defs" if "$defs" in schema else "definitions"
    # These type every number as an integer, which is a fault of their generator.
    if "NumberSchema" in schema[section]:
        for member in schema[section]["NumberSchema"]["properties"].values():
            if member.get("type") == "integer":
                member["type"] = "number"
    root = {"$schema": schema["$schema"], section: schema[section]}
    return jsonschema_rs.validator_for(
        root | {"$ref": f"#/{section}/{definition}"}, offline=True, validate_formats=False
    )


def check(document, definition, value):
    if FOLDER is not None:
        # The validator cannot read half a surrogate pair.
        readable = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        _validator(document, definition).validate(readable)


def checkFromServer(revision, message, method=None):
    """`method` is that of the request which `message` answers."""
    if "error" in message and "id" not in message:
        # Only the later revisions can say that the id was unreadable.
        check(STATELESS, "JSONRPCMessage", message)
        return
    check(revision, "JSONRPCMessage", message)
    if "result" in message:
        kind = message["result"].get("resultType")
        if kind == "task":
            check("tasks", "CreateTaskResult", message["result"])
        elif method == "tasks/get":
            check("tasks", "GetTaskResult", message["result"])
        elif kind == "input_required":
            check(revision, "InputRequiredResult", message["result"])
        else:
            check(revision, _RESULTS.get(method, "Result"), message["result"])
    elif "method" in message and not message["method"].startswith(_OF_EXTENSIONS):
        check(revision, "ServerRequest" if "id" in message else "ServerNotification", message)
