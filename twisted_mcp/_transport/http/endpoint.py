"""The MCP endpoint: from an HTTP request to a session, in either era."""

from typing import Any

from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.task import deferLater
from twisted.logger import Logger

from ..._server.core import Core
from ..._server.session import Session, shuttingDown
from ..._toolset.caller import Caller
from ..._wire.codec import decode
from ..._wire.errors import INTERNAL_ERROR, ProtocolError
from ..._wire.messages import idOf
from . import rules
from .guard import METADATA_PATH, Guard
from .legacy import Legacy
from .origins import Origins, preflightHeaders
from .posts import Post, follow
from .visit import Refusal, Visit, tooLarge, unavailable

_log = Logger("twisted_mcp")

_METADATA = METADATA_PATH.encode()
_ALLOW = {b"Allow": b"GET, POST, DELETE, OPTIONS"}
# For the last writes to leave, where the connections are not ours to wait for.
_FLUSH_SECONDS = 0.1


class Endpoint:
    def __init__(self, core: Core, origins: Origins, guard: Guard) -> None:
        self.core = core
        self.guard = guard
        self._origins = origins
        self._legacy: Legacy | None = None
        # The requests of no HTTP session that are still open.
        self.open: set[Session] = set()
        self._draining = 0
        core.lifecycle.parts.add(self)
        core.lifecycle.observers["starting"].append(lambda: self.legacy)

    @property
    def legacy(self) -> Legacy:
        # Made late, since it needs the reactor.
        if self._legacy is None:
            self._legacy = Legacy(self)
        return self._legacy

    @property
    def closing(self) -> bool:
        return bool(self._draining) or self.core.lifecycle.closed

    def handle(self, visit: Visit, caller: Caller | None = None) -> None:
        """Answer a request. A `caller` has been authenticated already."""
        try:
            self._origins.check(visit)
            if visit.method == b"OPTIONS":
                visit.setHeaders({**_ALLOW, **preflightHeaders(visit)})
                visit.respond(204)
            elif visit.method == b"GET" and _METADATA in visit.path:
                visit.respond(200, self.guard.metadata(visit))
            elif caller is not None or self.guard.isOpen:
                self._route(visit, caller)
            else:
                identifying = Deferred.fromCoroutine(self._identify(visit))
                visit.onDisconnect(identifying.cancel)
        except Refusal as refusal:
            refusal.send(visit)

    def passingSession(self, visit: Visit, caller: Caller | None) -> Session:
        """A session for one request."""
        origin = ("caller", caller.name) if caller else visit.client()
        session = Session(self.core, origin, self.core.shareOf(origin))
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
        sessions.clear()
        if busy:
            await deferLater(self.core.reactor, _FLUSH_SECONDS)
        self._draining -= 1

    async def _identify(self, visit: Visit) -> None:
        try:
            caller = await self.guard.identify(visit)
            if not visit.over:
                self._route(visit, caller)
        except Refusal as refusal:
            refusal.send(visit)
        except ProtocolError as error:
            unavailable(error).send(visit)
        except Exception as error:
            if not (visit.over and isinstance(error, CancelledError)):
                _log.failure("Authentication failed")
                Refusal(500, ProtocolError(INTERNAL_ERROR, "see the server's log")).send(visit)

    def _route(self, visit: Visit, caller: Caller | None) -> None:
        if visit.method == b"POST":
            self._post(visit, caller)
        elif visit.method == b"GET":
            self.legacy.get(visit, caller)
        elif visit.method == b"DELETE":
            self.legacy.delete(visit, caller)
        else:
            raise Refusal(405, "MCP uses POST, GET and DELETE", _ALLOW)

    def _post(self, visit: Visit, caller: Caller | None) -> None:
        settings = self.core.settings
        rules.checkContentType(visit.header(b"Content-Type"))
        body = visit.body(settings.maxLineBytes)
        if body is None:
            raise tooLarge(settings.maxLineBytes)
        if settings.trace is not None:
            settings.trace("in", body)
        try:
            message = decode(body)
        except ProtocolError as error:
            raise Refusal(400, error) from None
        header, claimed = visit.header(rules.VERSION_HEADER), rules.claimedVersion(message)
        try:
            if rules.isStateless(visit, header, claimed):
                self._postStateless(visit, caller, message, len(body), header, claimed)
            elif type(message) is dict and message.get("method") == "initialize":
                self.legacy.initialize(visit, caller, message, len(body))
            else:
                self.legacy.post(visit, caller, message, len(body))
        except Refusal as refusal:
            refusal.send(visit, idOf(message))

    def _postStateless(
        self,
        visit: Visit,
        caller: Caller | None,
        message: Any,
        size: int,
        header: str | None,
        claimed: Any,
    ) -> None:
        post = Post(self, visit, caller)
        method = message.get("method") if type(message) is dict and "id" in message else None
        if type(method) is str:
            rules.checkMirrors(visit, message, header, claimed, self.core.catalog)
            if method == "subscriptions/listen" and not post.takesEvents:
                raise Refusal(406, "a subscription is an event stream; accept text/event-stream")
        session = self.passingSession(visit, caller)
        if not session.receive(message, post, size, caller):
            visit.respond(202)
        elif not post.answered:
            follow(post, visit, session, self.open)
