"""Mending JSON-RPC messages that are malformed, and can mean only one thing."""

import re
from typing import Any

from ..._wire.codec import JSON, encode, quoted
from ..departures import Departure, DepartureObserver

_DIGITS = re.compile(r"[0-9]{1,18}")


def isPlainResult(message: Any) -> bool:
    """Whether it is a reply with a result and nothing to mend, as nearly all are."""
    return (
        type(message) is dict
        and len(message) == 3
        and message.get("jsonrpc") == "2.0"
        and type(message.get("id")) is int
        and type(message.get("result")) is dict
    )


def unbatched(message: Any, mayBatch: bool, departed: DepartureObserver) -> list[Any]:
    """The messages in an array. If it is no batch, the array itself is the only one."""
    if not mayBatch:
        if not (message and all(type(each) is dict and "jsonrpc" in each for each in message)):
            return [message]
        departed(Departure.ENVELOPE, "a batch, which this revision does not have")
    return list(message)


def mended(message: Any, departed: DepartureObserver) -> Any:
    """A message without the nulls that stand for absent members, and with our id as we sent it."""
    # Without "jsonrpc", it may well be a line of a JSON log.
    if type(message) is not dict or "jsonrpc" not in message:
        return message
    if None in message.values():
        for name in _absent(message):
            departed(Departure.NULL, f'"{name}" in a message')
            del message[name]
    if "method" in message and "id" in message and ("result" in message or "error" in message):
        departed(Departure.ENVELOPE, "a reply repeats its request's method")
        del message["method"]
    given = message.get("id")
    if type(given) is not int and "method" not in message and (id := ourId(given)) is not None:
        departed(Departure.ENVELOPE, f"the id {id} came back as {quoted(given)}")
        message["id"] = id
    return message


def ourId(given: Any) -> int | None:
    """The integer that we sent as an id or a token, which may come back as `"7"` or `7.0`."""
    isText = type(given) is str and _DIGITS.fullmatch(given)
    isWhole = type(given) is int or (type(given) is float and given.is_integer())
    return int(given) if isText or isWhole else None


def shown(message: Any) -> str:
    try:
        return quoted(encode(message)[:1000].decode(errors="replace"), 300)
    except ValueError:
        return quoted(message)


def _absent(message: JSON) -> list[str]:
    """The members that are null only because the server writes every field of a structure."""
    names, method = ["method", "params", "error"], message.get("method")
    if method is not None or message.get("error") is not None:
        names.append("result")
    if type(method) is str and method.startswith("notifications/"):
        names.append("id")
    return [name for name in names if name in message and message[name] is None]
