"""One structured log event for each request."""

from functools import partial
from time import time
from typing import Any

from twisted.logger import LogLevel, globalLogPublisher

from .._async.logstream import ROUTINE
from .._server.exchange import Exchange
from .._server.methods import MethodTable
from .._wire.codec import JSON

_LONGEST = 200
# These act on a session, and so are not in the table of methods.
_SESSION_TARGETS = {"resources/subscribe": "uri", "resources/unsubscribe": "uri"}


class RequestLog:
    """Logs each exchange that it is shown, as that ends.

    Its events are made by hand, with their text written out. A `Logger`, and an observer's work on
    each field of a format, would together cost more than a small call does.
    """

    def __init__(self, methods: MethodTable, reactor: Any, withArguments: bool) -> None:
        self._methods = methods
        self._seconds = reactor.seconds
        self._withArguments = withArguments

    def watch(self, exchange: Exchange) -> None:
        exchange.observe(partial(self._ended, exchange, self._seconds()))

    def _ended(self, exchange: Exchange, began: float, reply: JSON | None) -> None:
        params = exchange.params if type(exchange.params) is dict else {}
        event: Any = {
            "method": exchange.method[:_LONGEST],
            "target": self._targetOf(exchange.method, params),
            "caller": exchange.caller and exchange.caller.name,
            "duration": self._seconds() - began,
            "outcome": _outcomeOf(reply),
            "code": reply["error"]["code"] if reply and "error" in reply else None,
            "log_level": LogLevel.info,
            "log_namespace": "twisted_mcp.requests",
            ROUTINE: True,
            "log_time": time(),
        }
        event["log_format"] = _lineOf(event).replace("{", "{{").replace("}", "}}")
        if self._withArguments:
            event["arguments"] = params.get("arguments")
            event["log_format"] += " with {arguments!r}" * (event["arguments"] is not None)
        globalLogPublisher(event)

    def _targetOf(self, name: str, params: JSON) -> str | None:
        method = self._methods.get(name)
        target = params.get((method.target if method else _SESSION_TARGETS.get(name)) or "")
        if not isinstance(target, str):
            return None
        return target[: _LONGEST if method is None else method.loggedCharacters or _LONGEST]


def _lineOf(event: JSON) -> str:
    """With `!r`, so that a client's text cannot forge a line or move a terminal's cursor."""
    target = "" if event["target"] is None else f" {event['target']!r}"
    caller = "" if event["caller"] is None else f" by {event['caller']!r}"
    code = "" if event["code"] is None else f" {event['code']}"
    ending = f"{event['outcome']}{code} in {event['duration']:.4f} s"
    return f"{event['method']!r}{target}{caller}: {ending}"


def _outcomeOf(reply: JSON | None) -> str:
    if reply is None:
        return "cancelled"
    if "error" in reply:
        return "error"
    kind: str = reply["result"].get("resultType", "complete")
    return "tool_error" if reply["result"].get("isError") else kind
