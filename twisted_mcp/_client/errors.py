"""How a request can fail, besides `ProtocolError`.

`BadReply` is defined in `members`, because reading a `Reply` raises it and `ToolFailed` holds one.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._async import logstream
from .._wire.codec import encode, quoted
from .._wire.errors import BUSY, INTERNAL_ERROR, RATE_LIMITED, ProtocolError, ToolError
from .members import BadReply as BadReply
from .retryafter import retryAfterIn, waitInWords
from .values import Reply

# These are about who asked, and how. A 400, 409 or 422 can also be a tool's own failure.
_REFUSALS = frozenset({401, 402, 403, 404, 405, 406, 407, 411, 413, 414, 415, 421, 426, 429, 431})
_CODE = re.compile(r"(-?[0-9]{1,10})(\.0)?")
_DOUBT = "; the call may have run"
# An error page can be of any length, and a message goes into logs.
_SHOWN_CHARACTERS = 4000
_BEFORE_STDERR = "; its stderr ended with:\n"


class ToolFailed(ToolError):
    """The tool ran, and reported a failure. `reply` is all that it sent."""

    def __init__(self, reply: Reply) -> None:
        said = reply.text or (shown(reply.structured) if reply.structured else "")
        super().__init__(said or "the tool failed, and did not say why")
        self.reply = reply


class TimedOut(TimeoutError):
    """No answer came in time. The request has been cancelled on the server."""


class Disconnected(ConnectionError):
    """The server could not be reached or has gone, or the client was closed.

    For a spawned server, `status` is its exit status (negative for a signal) and `stderr` the
    last that it wrote there. `retryAfter` is the seconds that a server has asked us to wait.
    """

    retryAfter: float | None = None
    # The server's own words, without its address.
    _said = ""
    # Whether the request was turned away before it could have been acted on.
    _wasTurnedAway = False

    def __init__(self, message: str, status: int | None = None, stderr: str = "") -> None:
        tail = printable(stderr.strip())
        super().__init__(f"{message}{_BEFORE_STDERR}{tail}" if tail else message)
        self.status = status
        self.stderr = stderr


class Unreached(Disconnected):
    """No connection could be made."""


class Unsent(Unreached):
    """That connection was for the request itself, so the server has heard nothing of it."""


class Unanswerable(Disconnected):
    """A question's answer has nowhere to go, so the call that asked it cannot end."""

    def __init__(self) -> None:
        super().__init__("the server has forgotten the session in which it asked a question")


class HTTPFailure(Disconnected):
    """HTTP answered with `status` and no MCP reply. The names in `headers` are in lower case.

    `body` is its text, up to 1 MiB, without any of our credentials that it repeats.
    """

    # Whether the body is a server's word that it has not taken the request up.
    _isBusy = False

    def __init__(
        self, message: str, status: int, headers: Mapping[str, str], body: str = ""
    ) -> None:
        super().__init__(message, status)
        self.headers, self.body = headers, body
        self.retryAfter = retryAfterIn(headers)


class LoginFailed(Disconnected):
    """No token could be had: an issuer or the user refused, or the server's metadata is unsafe."""

    def __init__(self, message: str) -> None:
        super().__init__(message)


class LoginRequired(LoginFailed):
    """A person has to log in, and none could be asked. `scopes` are those that a token lacked."""

    def __init__(self, message: str, scopes: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.scopes = tuple(scopes)


class IssuerAway(LoginFailed):
    """A host that a login needs cannot answer now. Nobody has refused, so a retry may work."""

    def __init__(self, message: str, headers: Mapping[str, str] | None = None) -> None:
        self.retryAfter = retryAfterIn(headers or {})
        super().__init__(message + waitInWords(self.retryAfter))


@contextmanager
def notingRefusal() -> Iterator[None]:
    """Around the sending of a request. A failure that comes later may follow some of its work."""
    try:
        yield
    except Disconnected as error:
        isRefusal = isinstance(error, HTTPFailure) and (error.status in _REFUSALS or error._isBusy)
        error._wasTurnedAway = isRefusal or isinstance(error, LoginFailed)
        raise


def wasTurnedAway(error: BaseException) -> bool:
    return isinstance(error, Disconnected) and error._wasTurnedAway


def saidIn(error: BaseException | None) -> str:
    """What the server itself said of a failure that is no `ProtocolError`, if anything."""
    return error._said if isinstance(error, Disconnected | BadReply) else ""


def isUndone(error: BaseException) -> bool:
    """Whether it is certain that the request which failed in this way was not acted on."""
    if isinstance(error, ProtocolError):
        return error.code in (BUSY, RATE_LIMITED)
    return isinstance(error, Unsent) or wasTurnedAway(error)


def inDoubt(error: BaseException) -> BaseException:
    """The failure of a call that may have run, in a form that says so, and invites no retry."""
    if isinstance(error, ProtocolError) and isUndone(error):
        reason = f"the server refused a further step with {shown(error.message)}"
        return ProtocolError(INTERNAL_ERROR, reason + _DOUBT)
    if not isinstance(error, Disconnected | TimedOut | BadReply) or _DOUBT in str(error):
        return error
    # A copy, since one error can end many calls. Each kind is made from other arguments.
    kind = Unreached if isinstance(error, Unsent) else type(error)
    copy = kind.__new__(kind)
    cause, joint, stderr = str(error).partition(_BEFORE_STDERR)
    copy.args, copy.__cause__ = (f"{cause}{_DOUBT}{joint}{stderr}",), error.__cause__
    vars(copy).update(vars(error), _wasTurnedAway=False)
    return copy


def printable(text: str) -> str:
    """A server's text with whatever would command a terminal spelled out."""
    return logstream.printable(text.replace("\r\n", "\n"))


def shown(said: Any) -> str:
    """A server's text or JSON, on one line, as part of a message of ours."""
    if isinstance(said, str):
        return quoted(said, _SHOWN_CHARACTERS)
    try:
        text = encode(said).decode()
    except ValueError:
        return quoted(said)
    return printable(text[:_SHOWN_CHARACTERS]) + ("..." if text[_SHOWN_CHARACTERS:] else "")


def errorFrom(error: Any) -> Exception:
    """The exception for the `error` member of a reply."""
    if (code := codeOf(error)) is not None:
        said = error.get("message", "")
        return ProtocolError(code, said if type(said) is str else shown(said), error.get("data"))
    bad = BadReply(f"the server sent an error that has no code: {shown(error)}")
    bad._said = str(bad)
    return bad


def codeOf(error: Any) -> int | None:
    """Some servers write it as `"-32000"` or `-32000.0`."""
    code = error.get("code") if type(error) is dict else None
    found = _CODE.fullmatch(str(code)) if isinstance(code, str | float) else None
    return int(found[1]) if found else code if type(code) is int else None


def tooLong(limit: int) -> BadReply:
    return BadReply(
        f"the server sent a message of more than {limit} bytes; ask for less, "
        "or raise maxMessageBytes"
    )
