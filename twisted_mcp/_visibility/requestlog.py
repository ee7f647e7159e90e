"""One structured log event for each request."""

from functools import partial
from typing import Any

from twisted.logger import Logger

from .._server.exchange import Exchange
from .._server.methods import MethodTable
from .._wire.codec import JSON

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
# These act on a session, and so are not in the table of methods.
_SESSION_TARGETS = {"resources/subscribe": "uri", "resources/unsubscribe": "uri"}


class RequestLog:
    """Logs each exchange that it is shown, as that ends."""

    def __init__(self, methods: MethodTable, reactor: Any, withArguments: bool) -> None:
        self._methods = methods
        self._seconds = reactor.seconds
        self._withArguments = withArguments

    def watch(self, exchange: Exchange) -> None:
        exchange.observe(partial(self._ended, exchange, self._seconds()))

    def _ended(self, exchange: Exchange, began: float, reply: JSON | None) -> None:
        params = exchange.params if type(exchange.params) is dict else {}
        fields = {
            "method": exchange.method[:_LONGEST],
            "target": self._targetOf(exchange.method, params),
            "caller": exchange.caller and exchange.caller.name,
            "duration": self._seconds() - began,
            "outcome": _outcomeOf(reply),
            "code": reply["error"]["code"] if reply and "error" in reply else None,
        }
        if self._withArguments:
            fields["arguments"] = params.get("arguments")
        text = "".join(phrase for name, phrase in _PHRASES.items() if fields.get(name) is not None)
        _log.info(text, **fields)

    def _targetOf(self, name: str, params: JSON) -> str | None:
        method = self._methods.get(name)
        target = params.get((method.target if method else _SESSION_TARGETS.get(name)) or "")
        if not isinstance(target, str):
            return None
        return target[: _LONGEST if method is None else method.loggedCharacters or _LONGEST]


def _outcomeOf(reply: JSON | None) -> str:
    if reply is None:
        return "cancelled"
    if "error" in reply:
        return "error"
    kind: str = reply["result"].get("resultType", "complete")
    return "tool_error" if reply["result"].get("isError") else kind
