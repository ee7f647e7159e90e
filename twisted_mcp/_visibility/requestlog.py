"""One structured log event for each request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from twisted.logger import Logger

from .._wire.codec import JSON
from .._wire.messages import TARGETS

if TYPE_CHECKING:
    from .._server.exchange import Exchange

_log = Logger("twisted_mcp.requests")
# With `!r`, so that a client's text cannot forge a line or move a terminal's cursor.
_PHRASES = {
    "method": "{method!r}",
    "target": " {target!r}",
    "caller": " by {caller!r}",
    "outcome": ": {outcome}",
    "code": " {code}",
    "duration": " in {duration:.4f} s",
    "arguments": " with {arguments!r}",
}
_LONGEST = 200
_TASK_PREFIX = 8
_TARGETS = TARGETS | {
    "resources/subscribe": "uri",
    "resources/unsubscribe": "uri",
    "tasks/run": "name",
}


def outcomeOf(reply: JSON | None) -> str:
    if reply is None:
        return "cancelled"
    if "error" in reply:
        return "error"
    kind: str = reply["result"].get("resultType", "complete")
    return "tool_error" if reply["result"].get("isError") else kind


def logRequest(exchange: Exchange, reply: JSON | None) -> None:
    # A request can be refused before its parameters have been read.
    params = getattr(exchange, "params", {})
    member = _TARGETS.get(exchange.method)
    target = params.get(member)
    # Without authentication, whoever knows a task's whole id can reach it.
    longest = _TASK_PREFIX if member == "taskId" else _LONGEST
    fields = {
        "method": exchange.method[:_LONGEST],
        "target": target[:longest] if isinstance(target, str) else None,
        "caller": exchange.caller and exchange.caller.name,
        "duration": exchange.core.reactor.seconds() - exchange.began,
        "outcome": outcomeOf(reply),
        "code": reply["error"]["code"] if reply and "error" in reply else None,
    }
    if exchange.core.settings.logRequests == "arguments":
        fields["arguments"] = params.get("arguments")
    text = "".join(phrase for name, phrase in _PHRASES.items() if fields.get(name) is not None)
    _log.info(text, **fields)
