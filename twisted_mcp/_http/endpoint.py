"""The MCP endpoint: from an HTTP request to a session, in either era."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.internet.task import deferLater

from .._server.dispatcher import Core
from .._server.session import Session, shuttingDown
from .._toolset.caller import Caller
from .._wire.codec import decode
from .._wire.errors import ProtocolError
from .._wire.messages import idOf
from . import rules
from .posts import Post, follow
from .request import HTTPError, HTTPRequest, tooLarge, unavailable
from .sessionendpoint import SessionEndpoint

# For the last writes to leave, where the connections are not ours to wait for.
_FLUSH_SECONDS = 0.1


class Endpoint:
    """What a server has open over HTTP, however many resources lead to it."""

    def __init__(self, core: Core) -> None:
        self.core = core
        # The requests of no HTTP session that are still open.
        self.open: set[Session] = set()
        # The requests that wait for authentication, or for the server to start.
        self.waiting: set[Deferred[None]] = set()
        self._draining = 0
        # The core drops a share that nothing holds, and making one for each request is slow.
        self._shareOf = lru_cache(maxsize=64)(core.shareOf)
        core.lifecycle.parts.add(self)
        core.lifecycle.observers["starting"].append(lambda: self.legacy)

    @classmethod
    def of(cls, core: Core) -> Endpoint:
        """One for a server, since a Klein route or a realm may make a resource for each request."""
        return next((each for each in core.lifecycle.parts if type(each) is cls), None) or cls(core)

    @cached_property
    def legacy(self) -> SessionEndpoint:
        # Made late, since it needs the reactor.
        return SessionEndpoint(self)

    @property
    def closing(self) -> bool:
        return bool(self._draining) or self.core.lifecycle.closed

    def route(self, request: HTTPRequest, caller: Caller | None) -> None:
        """Serve a request that has been let in. Raises `HTTPError`."""
        if request.method == b"POST":
            self._post(request, caller)
        elif request.method == b"GET":
            self.legacy.get(request, caller)
        elif request.method == b"DELETE":
            self.legacy.delete(request, caller)
        else:
            allow = {b"Allow": b"GET, POST, DELETE, OPTIONS"}
            raise HTTPError(405, "MCP uses POST, GET and DELETE", allow)

    def passingSession(self, request: HTTPRequest, caller: Caller | None) -> Session:
        """A session for one request."""
        origin = ("caller", caller.name) if caller else request.client()
        session = Session(self.core, origin, self._shareOf(origin))
        session.draining = self.closing
        return session

    def refuseIfClosing(self) -> None:
        if self.closing:
            raise unavailable(shuttingDown())

    def close(self, drain: float) -> Deferred[None]:
        return Deferred.fromCoroutine(self._close(drain))

    async def _close(self, drain: float) -> None:
        sessions = self.legacy.sessions
        busy = [*self.open, *(web.session for web in sessions.known.values() if web.isBusy())]
        self._draining += 1
        await DeferredList([session.drain(drain) for session in busy])
        written = bool(busy or self.waiting)
        self._refuseWaiting()
        sessions.clear()
        if written:
            await deferLater(self.core.reactor, _FLUSH_SECONDS)
        self._refuseWaiting()
        self._draining -= 1

    def _refuseWaiting(self) -> None:
        # Answering one can start the next request of its connection.
        while self.waiting:
            self.waiting.pop().cancel()

    def _post(self, request: HTTPRequest, caller: Caller | None) -> None:
        settings = self.core.settings
        rules.checkContentType(request.header(b"Content-Type"))
        body = request.body(settings.maxLineBytes)
        if body is None:
            raise tooLarge(settings.maxLineBytes)
        if settings.trace is not None:
            settings.trace("in", body)
        try:
            message = decode(body)
        except ProtocolError as error:
            HTTPError(400, error).send(request)
            return
        header, claimed = request.header(rules.VERSION_HEADER), rules.claimedVersion(message)
        try:
            if rules.isStateless(request, message, header, claimed):
                self._postStateless(request, caller, message, len(body), header, claimed)
            elif rules.isInitialize(message):
                self.legacy.initialize(request, caller, message, len(body))
            else:
                self.legacy.post(request, caller, message, len(body))
        except HTTPError as refusal:
            refusal.send(request, idOf(message))

    def _postStateless(
        self,
        request: HTTPRequest,
        caller: Caller | None,
        message: Any,
        size: int,
        header: str | None,
        claimed: Any,
    ) -> None:
        post = Post(self, request, caller)
        method = message.get("method") if type(message) is dict and "id" in message else None
        if type(method) is str:
            rules.checkMirrors(request, message, header, claimed, self.core.catalog)
            if method == "subscriptions/listen" and not post.takesEvents:
                raise HTTPError(406, "a subscription is an event stream; accept text/event-stream")
        session = self.passingSession(request, caller)
        if not session.receive(message, post, size, caller):
            request.respond(202)
        elif not post.answered:
            follow(post, request, session, self.open)
