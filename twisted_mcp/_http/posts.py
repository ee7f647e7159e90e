"""The channel of a POST: plain JSON if it can be, and an event stream if it must."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._server.session import Session
from .._toolset.caller import Caller
from .._wire.codec import JSON, encode
from .._wire.errors import FORBIDDEN
from .request import HTTPError, HTTPRequest
from .responses import EventResponse, event
from .rules import STATELESS_STATUSES, acceptable, retryHeaders

if TYPE_CHECKING:
    from .endpoint import Endpoint


class Post:
    """As it is for a stateless request, whose stream cannot be resumed."""

    statuses = STATELESS_STATUSES
    answered = False
    onAnswered: Callable[[], object] | None = None
    _events: EventResponse | None = None

    def __init__(self, endpoint: Endpoint, request: HTTPRequest, caller: Caller | None) -> None:
        self._endpoint = endpoint
        self._visit = request
        self._caller = caller
        self.takesJSON, self.takesEvents = acceptable(request.header(b"Accept"))
        if not self.takesJSON and not self.takesEvents:
            raise HTTPError(406, "accept application/json, text/event-stream or both")

    def events(self) -> EventResponse:
        if self._events is None:
            reactor = self._endpoint.core.reactor
            self._events = EventResponse(self._visit, reactor, self._caller, self._opening)
        return self._events

    def wait(self) -> None:
        """The answer will take a while."""
        if self.takesEvents:
            self.events()

    def send(self, message: JSON) -> None:
        if self.takesEvents:
            self._stream(encode(message))

    def reply(self, message: JSON | list[JSON] | None) -> None:
        body = b"" if message is None else encode(message)
        self.answered = True
        error = message.get("error") if type(message) is dict else None
        status = 200 if error is None else self.statuses.get(error["code"], 200)
        if self._isStreaming() or (
            self.takesEvents and status == 200 and not (body and self.takesJSON)
        ):
            if body:
                self._stream(body)
            self._endStream()
        else:
            if self._events is not None:
                self._events.abandon()
            if error is not None and status != 200:
                self._visit.setHeaders(retryHeaders(error))
                if error["code"] == FORBIDDEN:
                    self._visit.setHeaders(self._visit.guard.insufficient(self._visit, error))
            self._visit.respond(status if body else 202, body)
        if self.onAnswered is not None:
            self.onAnswered()

    def congested(self) -> bool:
        return self._events is not None and self._events.congested()

    def reconnect(self, delay: float) -> None:
        pass

    def _opening(self) -> None:
        pass

    def _isStreaming(self) -> bool:
        return self._events is not None and self._events.started

    def _stream(self, data: bytes) -> None:
        self.events().write(event(data))

    def _endStream(self) -> None:
        self.events().finish()


def follow(post: Post, request: HTTPRequest, session: Session, open: set[Session]) -> None:
    """Tie a stateless request that is still open to its response: a disconnect cancels it."""
    open.add(session)
    post.onAnswered = lambda: open.discard(session)
    post.wait()
    request.onDisconnect(session.cancel)
    for exchange in session.pending.values():
        if post.takesEvents and exchange.method == "subscriptions/listen":
            post.events().onLapse = lambda: session.drain(0)
