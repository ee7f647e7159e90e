"""The handshake era over HTTP: session ids, GET streams, DELETE and resuming."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred

from .._server.session import Session
from .._toolset.caller import Caller
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import CAPABILITIES, VERSION
from .posts import Post, follow
from .replication import SessionReplication
from .request import HTTPError, HTTPRequest, unavailable
from .responses import EventResponse
from .resumable import Stream
from .rules import (
    HANDSHAKE_STATUSES,
    SESSION_HEADER,
    VERSION_HEADER,
    acceptable,
    checkHandshakeVersion,
)
from .sessionids import issue, redeem
from .sessions import HOME, Sessions, WebSession

if TYPE_CHECKING:
    from .endpoint import Endpoint


class InitializePost(Post):
    """Its answer brings the session id in a header, so it cannot start as a stream."""

    statuses = HANDSHAKE_STATUSES
    session: Session

    def wait(self) -> None:
        pass

    def reply(self, message: JSON | list[JSON] | None) -> None:
        peer = self.session.handshake.peer
        if isinstance(message, dict) and "result" in message and peer is not None:
            ticket = issue(self._endpoint.core, peer, self._caller)
            self._visit.setHeaders({SESSION_HEADER: ticket.encode()})
        super().reply(message)


class SessionPost(Post):
    """A disconnect cancels nothing, and a stream that has begun can be resumed."""

    statuses = HANDSHAKE_STATUSES
    web: WebSession
    _resumable: Stream | None = None

    def send(self, message: JSON) -> None:
        if self._canStream():
            super().send(message)
        elif "id" not in message:
            return
        elif self.web.stream.isAttached():
            self.web.send(message)
        else:
            # A question that can never be seen must not be waited for.
            error = {"message": "it has no event stream open on which to be asked"}
            self.web.session.handshake.inquiries.receive({"id": message["id"], "error": error})

    def congested(self) -> bool:
        return self._resumable is not None and self._resumable.congested()

    def reconnect(self, delay: float) -> None:
        if self._canStream() and self.web.revision.polling:
            self._opening().detach(delay)

    def _canStream(self) -> bool:
        """A client that left before it had an event's id has no way back."""
        return self._resumable is not None or (self.takesEvents and not self._visit.over)

    def _opening(self) -> Stream:  # type: ignore[override]
        if self._resumable is None:
            self._resumable = self._endpoint.legacy.sessions.archive.open(self.web.name)
            self._resumable.attach(self.events(), 0)
            if self.web.revision.polling:
                self._resumable.prime()
        return self._resumable

    def _isStreaming(self) -> bool:
        return self._resumable is not None

    def _stream(self, data: bytes) -> None:
        self._opening().send(data)

    def _endStream(self) -> None:
        if self._resumable is None:
            super()._endStream()
        else:
            self._resumable.finish()


class SessionEndpoint:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._core = endpoint.core
        self.sessions = Sessions(self._core)
        self._relay = SessionReplication(self._core, self.sessions)

    def initialize(
        self, request: HTTPRequest, caller: Caller | None, message: JSON, size: int
    ) -> None:
        # Nothing is kept: the session begins to cost something when it is used.
        post = InitializePost(self._endpoint, request, caller)
        post.session = session = self._endpoint.passingSession(request, caller)
        if not session.receive(message, post, size, caller):
            request.respond(202)
        elif not post.answered:
            follow(post, request, session, self._endpoint.open)

    def post(self, request: HTTPRequest, caller: Caller | None, message: Any, size: int) -> None:
        web = self._sessionOf(request, caller)
        post = SessionPost(self._endpoint, request, caller)
        post.web = web
        if self._endpoint.closing:
            web.session.draining = True
        forwarded = self._relay.forward(web, message)
        if not web.session.receive(message, post, size, caller):
            self._acknowledge(request, forwarded, 202)
        elif not post.answered:
            post.onAnswered = lambda: self.sessions.touch(web)
            post.wait()

    def get(self, request: HTTPRequest, caller: Caller | None) -> None:
        web = self._sessionOf(request, caller)
        if not acceptable(request.header(b"Accept"))[1]:
            raise HTTPError(406, "a GET opens an event stream; accept text/event-stream")
        self._endpoint.refuseIfClosing()
        eventId = request.header(b"Last-Event-Id") or HOME
        found = self.sessions.archive.find(web.name, eventId)
        if eventId.startswith(HOME):
            self._listen(request, caller, web, found[1] if found else web.stream.written)
        elif found is None:
            self._relay.resume(request, caller, web, eventId)
        elif found[0].finished and not found[0].after(found[1]):
            request.respond(204)
        else:
            response = EventResponse(request, self._core.reactor, caller)
            response.write(b":\n\n")
            found[0].attach(response, found[1])

    def delete(self, request: HTTPRequest, caller: Caller | None) -> None:
        web = self._sessionOf(request, caller)
        self.sessions.end(web.name)
        self._acknowledge(request, self._relay.ended(web), 200)

    def _listen(
        self, request: HTTPRequest, caller: Caller | None, web: WebSession, after: int
    ) -> None:
        try:
            web.session.handshake.watch(web, caller)
        except ProtocolError as error:
            raise unavailable(error) from None
        response = EventResponse(request, self._core.reactor, caller)
        response.onLapse = web.stream.detach
        response.write(b":\n\n")
        web.elsewhere = False
        # The newest stream wins: the one before is most likely dead.
        web.stream.attach(response, after)
        if web.revision.polling:
            web.stream.prime()
        request.onDisconnect(lambda: self.sessions.touch(web))
        self._relay.listening(web)

    def _sessionOf(self, request: HTTPRequest, caller: Caller | None) -> WebSession:
        ticket = request.header(SESSION_HEADER)
        checkHandshakeVersion(request.header(VERSION_HEADER))
        if ticket is None and request.method != b"POST":
            raise HTTPError(405, "without a session there is only POST", {b"Allow": b"POST"})
        if ticket is None:
            raise HTTPError(
                400,
                "send the Mcp-Session-Id that initialize gave, "
                f'or put "{VERSION}" and "{CAPABILITIES}" in params._meta',
            )
        name, peer = redeem(self._core, ticket, caller)
        if name not in self.sessions.known:
            self._endpoint.refuseIfClosing()
        web = self.sessions.get(name, peer, caller, request.client())
        self._relay.adopt(web)
        return web

    def _acknowledge(
        self, request: HTTPRequest, shared: Deferred[None] | None, status: int
    ) -> None:
        """Answer once the other processes have been told, if they had to be."""
        if shared is None:
            request.respond(status)
        else:
            shared.addCallbacks(
                lambda _: request.respond(status),
                lambda failure: unavailable(failure.value).send(request),
            )
