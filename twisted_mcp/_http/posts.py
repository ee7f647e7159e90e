"""The channel of a POST: plain JSON if it can be, and an event stream if it must."""

from collections.abc import Callable
from typing import Any

from .._async.timers import Timer
from .._wire.codec import JSON, encode
from .._wire.errors import FORBIDDEN
from .request import HTTPError, HTTPRequest
from .responses import EventResponse, event
from .rules import STATELESS_STATUSES, acceptable, retryHeaders

_QUIET_SECONDS = 1.0


class Post:
    """Where the messages about a POSTed request go. Its stream, if any, cannot be resumed."""

    statuses = STATELESS_STATUSES
    _onAnswered: Callable[["Post"], object] | None = None
    _quiet: "QuietPosts | None" = None

    def __init__(self, request: HTTPRequest, reactor: Any) -> None:
        self.request = request
        self._reactor = reactor
        self.answered = False
        self._events: EventResponse | None = None
        self.takesJSON, self.takesEvents = acceptable(request.header("accept"))
        if not self.takesJSON and not self.takesEvents:
            raise HTTPError(406, "accept application/json, text/event-stream or both")

    @property
    def peerAddress(self) -> str | None:
        return self.request.client or None

    def events(self, waited: float = 0) -> EventResponse:
        if self._events is None:
            self._events = EventResponse(self.request, self._reactor, self._opening, waited)
        return self._events

    def wait(self, quiet: "QuietPosts", onAnswered: Callable[["Post"], object]) -> None:
        """The answer will take a while."""
        self._quiet, self._onAnswered = quiet, onAnswered
        quiet.add(self)

    def send(self, message: JSON) -> None:
        if self.takesEvents:
            self._stream(encode(message), isNeeded="id" in message)

    def reply(self, message: JSON | list[JSON] | None) -> None:
        body = b"" if message is None else encode(message)
        self.answered = True
        if self._quiet is not None:
            self._quiet.discard(self)
        error = message.get("error") if type(message) is dict else None
        status = 200 if error is None else self.statuses.get(error["code"], 200)
        if self._isStreaming() or (
            self.takesEvents and status == 200 and not (body and self.takesJSON)
        ):
            if body:
                self._stream(body, isNeeded=True)
            self._endStream()
        else:
            if self._events is not None:
                self._events.abandon()
            if error is not None and status != 200:
                self.request.setHeaders(retryHeaders(error))
                if error["code"] == FORBIDDEN:
                    self.request.setHeaders(self.request.scopeChallenge(error))
            self.request.respond(status if body else 202, body)
        onAnswered, self._onAnswered = self._onAnswered, None
        if onAnswered is not None:
            onAnswered(self)

    def congested(self) -> bool:
        return self._events is not None and self._events.congested()

    def reconnect(self, delay: float) -> None:
        pass

    def keepAlive(self, waited: float) -> None:
        if self.takesEvents:
            self.events(waited)

    def _opening(self) -> object:
        """Called before the first comment of a stream that has had nothing to say."""
        return None

    def _isStreaming(self) -> bool:
        return self._events is not None and self._events.started

    def _stream(self, data: bytes, isNeeded: bool) -> None:
        """It `isNeeded` if the call cannot end well without it: an answer or a question."""
        self.events().write(event(data))

    def _endStream(self) -> None:
        self.events().finish()


class QuietPosts:
    """Has each POST that has no answer keep itself alive, once it has waited a while.

    Most are answered before that, and so need neither a stream nor a timer of their own.
    """

    def __init__(self, reactor: Any) -> None:
        self._now = reactor.seconds
        self._since: dict[Post, float] = {}
        self._timer = Timer(reactor, self._ring)

    def add(self, post: Post) -> None:
        if not self._since:
            self._timer.set(_QUIET_SECONDS)
        self._since[post] = self._now()

    def discard(self, post: Post) -> None:
        if self._since.pop(post, None) is not None and not self._since:
            self._timer.cancel()

    def _ring(self) -> None:
        now, since, self._since = self._now(), self._since, {}
        for post, began in since.items():
            post.keepAlive(max(now - began, 0))
