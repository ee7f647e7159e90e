"""The glue between twisted.web and the endpoint."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, Self

from twisted.internet.interfaces import IPushProducer
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET
from zope.interface import implementer

from ..._toolset.caller import Caller
from ..lines import Observer
from ..server import Server
from .endpoint import Endpoint
from .guard import METADATA_PATH, Authenticate, Guard
from .origins import Origins
from .visit import Headers, Refusal


class MCPResource(Resource):
    """Streamable HTTP for both eras, at any path of any Site.

    `authenticate` is a `Bearer`, or a function of the request that gives a `Caller` or `None`.
    Loopback names and plain addresses are always answered; `hosts` lists other names that the
    server is reached by, and `origins` the web pages, besides local ones, that may call it.
    """

    isLeaf = True

    def __init__(
        self,
        server: Server,
        *,
        authenticate: Authenticate | None = None,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._server = server
        self._endpoint = Endpoint(server._core, Origins(hosts, origins), Guard(authenticate))
        self._caller: Caller | None = None

    def forCaller(self, caller: Caller) -> Self:
        """This endpoint for someone who has logged in already, as a cred realm's avatar."""
        view = copy(self)
        view._caller = caller
        return view

    def render(self, request: Any) -> int:
        visit = WebVisit(request, self._server.trace)
        if any(request.postpath or ()) and METADATA_PATH.encode() not in request.path:
            Refusal(404, "there is nothing below the MCP endpoint").send(visit)
        else:
            self._endpoint.handle(visit, self._caller)
        return NOT_DONE_YET


@implementer(IPushProducer)
class WebVisit:
    """A `Visit` on a twisted.web request. Once the peer has gone, its methods do nothing."""

    backlog = 0
    _full = False
    _watchers: list[Callable[[], object]] | None = None

    def __init__(self, request: Any, trace: Observer | None) -> None:
        self.request = request
        self.method: bytes = request.method
        self.path: bytes = request.path
        self._trace = trace
        self._ended = False

    @property
    def over(self) -> bool:
        # There is no public way to ask, and under Klein the peer can leave before we are called.
        return self._ended or self.request._disconnected

    def header(self, name: bytes) -> str | None:
        values = self.request.requestHeaders.getRawHeaders(name)
        return b", ".join(values).decode("latin-1") if values else None

    def body(self, limit: int) -> bytes | None:
        content = self.request.content
        if self.over or content.seek(0, 2) > limit:
            return None
        content.seek(0)
        return bytes(content.read())

    def client(self) -> str:
        return str(getattr(self.request.getClientAddress(), "host", ""))

    def location(self) -> tuple[str, str]:
        secure = self.request.isSecure() or self.header(b"X-Forwarded-Proto") == "https"
        origin = f"{'https' if secure else 'http'}://{self.header(b'Host') or 'localhost'}"
        return origin, self.path.decode("latin-1")

    def setHeaders(self, headers: Headers) -> None:
        for name, value in headers.items():
            self.request.setHeader(name, value)

    def respond(self, status: int, body: bytes = b"") -> None:
        if self.over:
            return
        request = self.request
        if status != 200:
            request.setResponseCode(status, _PHRASES.get(status))
        if status != 204:
            request.setHeader(b"Content-Length", b"%d" % len(body))
        if body:
            request.setHeader(b"Content-Type", b"application/json")
            if self._trace is not None:
                self._trace("out", body)
        self._ended = True
        request.write(body)
        request.finish()

    def write(self, data: bytes) -> None:
        if self.over:
            return
        if self.request.producer is None:
            self.request.registerProducer(self, True)
        if self._trace is not None:
            for line in data.split(b"\n"):
                if message := line.partition(b"data: ")[2]:
                    self._trace("out", message)
        self.request.write(data)
        if self._full:
            self.backlog += len(data)

    def finish(self) -> None:
        if not self.over:
            self._ended = True
            if self.request.producer is not None:
                self.request.unregisterProducer()
            self.request.finish()

    def abort(self) -> None:
        if not self.over:
            self._ended, self.backlog = True, 0
            self.request.transport.abortConnection()

    def onDisconnect(self, callback: Callable[[], object]) -> None:
        if self.over:
            # Twisted tells nobody who asks after the fact.
            if not self.request.finished:
                callback()
        elif self._watchers is None:
            self._watchers = [callback]
            self.request.notifyFinish().addErrback(self._disconnected)
        else:
            self._watchers.append(callback)

    def pauseProducing(self) -> None:
        self._full = True

    def resumeProducing(self) -> None:
        self._full, self.backlog = False, 0

    def stopProducing(self) -> None:
        pass

    def _disconnected(self, reason: object) -> None:
        self.backlog = 0
        for callback in self._watchers or ():
            callback()


_PHRASES = {421: b"Misdirected Request", 429: b"Too Many Requests"}
