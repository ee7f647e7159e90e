"""Making what can be made of a line or an event that is too long, or is not one JSON value."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any

from twisted.logger import Logger

from ..._wire.codec import JSON, decode, parseStart, quoted
from ..._wire.errors import INVALID_REQUEST, ProtocolError
from ..._wire.remains import Remains
from ..departures import Departure
from ..errors import BadReply, tooLong
from .envelopes import ourId
from .session import Session

_log = Logger("twisted_mcp")

# What a program writes to a terminal with no newline. None of it can be the label of a log entry.
_DECORATION = re.compile(
    r"""(?: \x1b\[ [0-?]*+ [ -/]*+ [@-~]            # a colour, or a move of the cursor
          | \x1b\] [^\x07\x1b]*+ (?:\x07|\x1b\\)    # a title, or a progress code
          | \x1b [ -/]*+ [0-Z\\^-z|~]               # any shorter escape
          | \r [^{\r]*+                             # a progress bar, which redraws its line
          | [\x00-\x20.\ufeff]
        )*+""",
    re.VERBOSE,
)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?[\s\[]*+\{")
_MESSAGE = re.compile(rb'\{\s*+"(?:jsonrpc|id|result|error)"')
# A line of a message that is indented over many lines, or is framed as for a language server.
OTHER_FRAMING = re.compile(rb'\s*"jsonrpc"\s*:\s*"2\.0",?\s*$|content-length:', re.IGNORECASE)


def skip(session: Session, data: bytes, what: str) -> None:
    """Report `data`, which is noise or has some. `what` says which."""
    shown = quoted(data[:400].decode(errors="replace").strip(), 200)
    session.departed(Departure.NOISE, shown)
    session.skipped(f"{what}, {shown},")


def receiveEvent(session: Session, event: bytes | Remains, during: int | None) -> None:
    """Give the session an event's data. Nothing that is wrong with it harms the stream."""
    with _log.failuresHandled("Handling a message failed"):
        if isinstance(event, Remains):
            settle(session, event, None, during, isEvent=True)
        elif not event.isspace():
            session.trace("in", event)
            try:
                message = decode(event)
            except ProtocolError as error:
                skip(session, event, "an event that is not a message")
                # Not for such as `ping` or `[DONE]`, which cannot be the remains of a reply.
                if _JSON_START.match(event):
                    settle(session, Remains(event), error, during, isEvent=True)
            else:
                session.receive(message, len(event), during)


def receiveIfWhole(session: Session, data: bytes, during: int | None) -> None:
    """A response has broken off after `data`, which may be all of a reply nonetheless."""
    try:
        message = decode(data)
    except ProtocolError:
        return
    if _isMessage(message) and "method" not in message:
        session.trace("in", data)
        session.receive(message, len(data), during)


def settle(
    session: Session,
    remains: Remains,
    error: ProtocolError | None,
    during: int | None = None,
    isEvent: bool = False,
) -> None:
    """Deal with a message that was too long or, given the `error`, could not be decoded.

    A reply fails its request, a question is refused, and a notification harms nothing.
    """
    limit = session.settings.maxMessageBytes
    if error is None:
        session.skipped(f"a message of more than {limit} bytes (maxMessageBytes)")
    fault = BadReply(f"in the server's reply, {error.message}") if error else tooLong(limit)
    if remains.isCall:
        if remains.id is not None:
            reason = f"the message is longer than the client's limit of {limit} bytes"
            refusal = error or ProtocolError(INVALID_REQUEST, reason)
            session.questions.refuse(remains.id, refusal, during)
    elif during is None and remains.isMessage and (id := ourId(remains.envelope().get("id"))):
        session.fail(id, fault)
    # A line that has no sign of a reply may be a log's, but an event is meant for a message.
    elif remains.isReply or isEvent:
        session.requests.failUnnamed(fault, during)


def messagesIn(line: bytes) -> list[JSON]:
    """The messages that a line begins with, apart from a terminal's codes and progress bars."""
    try:
        text, at = line.decode(), 0
    except UnicodeDecodeError:
        return []
    found: list[JSON] = []
    # A bar may also be drawn first, and be followed by the return.
    if (bar := text.find("\r", 0, max(text.find("{"), 0))) > 0:
        at = bar
    while decoration := _DECORATION.match(text, at):
        try:
            value, at = parseStart(text, decoration.end())
        except ValueError:
            break
        if not _isMessage(value):
            break
        found.append(value)
    return found


def replyAfterText(line: bytes) -> tuple[bytes, int | None]:
    """Splits off a reply that ends a line of other text. Gives that text, and the reply's id.

    It may be the real reply, or a copy in a log. The text may be a message that was cut off.
    """
    starts = [found.start() for found in islice(_MESSAGE.finditer(line, 1), 3)]
    for start in starts:
        with suppress(ProtocolError):
            if _isMessage(reply := decode(line[start:])) and "method" not in reply:
                return line[:start], ourId(reply.get("id"))
    if starts and not Remains(line).isMessage and (reply := Remains(line[starts[0] :])).isReply:
        return line[: starts[0]], ourId(reply.id)
    return line, None


def _isMessage(value: Any) -> bool:
    return type(value) is dict and value.get("jsonrpc") == "2.0"
