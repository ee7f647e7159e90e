"""The MCP endpoint: from an HTTP request to a session, in either era."""

from contextlib import suppress
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from .._handshake.factory import SessionFactory
from .._server.limits.intake import SHORT_BYTES
from .._server.party import Party
from .._server.requests.methodtable import MethodTable
from .._server.requests.turns import goesOnWithWork, waitForTurn
from .._wire.codec import decode
from .._wire.errors import ProtocolError
from .._wire.messages import idOf
from .._wire.remains import Remains
from . import rules
from .posts import Post
from .request import HTTPError, HTTPRequest, tooLarge
from .sessionendpoint import SessionEndpoint
from .settings import HTTPSettings
from .traffic import Traffic


@attrs.frozen(eq=False)
class Endpoint:
    """Serves the requests that have been let in. A server has one, however many ways lead to it."""

    _traffic: Traffic
    _sessionEndpoint: SessionEndpoint
    _sessions: SessionFactory
    _methods: MethodTable
    _reactor: Any
    _settings: HTTPSettings
    # Stateless requests with no caller cannot be told apart.
    _thisMachine: Party = attrs.field(factory=Party.ofThisMachine, init=False)

    def route(self, request: HTTPRequest, isLocal: bool) -> Deferred[None] | None:
        """Serve it, or give the turn at which to try again. Raises `HTTPError`.

        `isLocal` is for one with no caller that is from this machine.
        """
        if request.method == "POST":
            return self._post(request, self._thisMachine if isLocal else None)
        if request.method == "GET":
            self._sessionEndpoint.get(request)
        elif request.method == "DELETE":
            self._sessionEndpoint.delete(request)
        else:
            allow = {b"Allow": b"GET, POST, DELETE, OPTIONS"}
            raise HTTPError(405, "MCP uses POST, GET and DELETE", allow)
        return None

    def _post(self, request: HTTPRequest, origin: Party | None) -> Deferred[None] | None:
        settings = self._settings
        rules.checkContentType(request.header("content-type"))
        body = request.body(settings.maxLineBytes)
        if isinstance(body, Remains):
            self._refuseUnread(request, body, tooLarge(settings.maxLineBytes))
            return None
        try:
            message, unreadable = decode(body), None
        except ProtocolError as error:
            message, unreadable = None, HTTPError(400, error)
        if not unreadable and (turn := waitForTurn(request.share, message, len(body))) is not None:
            if len(body) > SHORT_BYTES and not goesOnWithWork(message):
                request.makeWay(turn)
            return turn
        if len(body) > SHORT_BYTES:
            request.releaseBody()
        if settings.trace is not None:
            settings.trace("in", body)
        try:
            if unreadable:
                self._refuseUnread(request, Remains(body), unreadable)
            elif rules.isStateless(request, message):
                self._postStateless(request, origin, message, len(body))
            elif rules.isInitialize(message):
                self._sessionEndpoint.initialize(request, message, len(body))
            else:
                self._sessionEndpoint.post(request, message, len(body))
        except HTTPError as error:
            error.send(request, idOf(message))
        return None

    def _refuseUnread(self, request: HTTPRequest, remains: Remains, refusal: HTTPError) -> None:
        if remains.isReply:
            # Without a session of its caller's, it answers no question.
            with suppress(HTTPError):
                self._sessionEndpoint.loseAnswer(request, remains.id, refusal.error.message)
        refusal.send(request, None if remains.isReply else remains.id)

    def _postStateless(
        self, request: HTTPRequest, origin: Party | None, message: Any, size: int
    ) -> None:
        post = Post(request, self._reactor)
        method = message.get("method") if type(message) is dict and "id" in message else None
        if type(method) is str:
            rules.checkMirrors(request, message, self._methods)
        checkHeaders = None
        if method == "tools/call":
            arguments = message["params"].get("arguments")
            checkHeaders = rules.parameterCheck(request, arguments, bool(self._settings.middleware))
        isSubscription = method == "subscriptions/listen"
        if isSubscription and not post.takesEvents:
            raise HTTPError(406, "a subscription is an event stream; accept text/event-stream")
        session = self._sessions.stateless(request.share, origin, checkHeaders)
        self._traffic.serve(session, post, message, size)
        if isSubscription and not post.answered:
            post.events().onLapse(lambda: session.requests.drain(0))
