"""The glue between twisted.web's requests and the protocol's rules."""

from collections.abc import Callable
from typing import Any

from .._async.internals import peerHasLeft
from .._lines.backlog import Backlog
from .._lines.protocol import Observer
from .._wire.codec import JSON
from .authentication import Authenticator
from .request import HEAD_BYTES, Headers


class WebRequest:
    """An `HTTPRequest` on a twisted.web request. Once the peer has gone, its methods do nothing."""

    _watchers: list[Callable[[], object]] | None = None

    def __init__(
        self,
        request: Any,
        below: bool,
        ownsSite: bool,
        authenticator: Authenticator,
        trace: Observer | None,
    ) -> None:
        self.webRequest = request
        self.method: bytes = request.method
        self.path: bytes = request.path
        self.below = below
        self.ownsSite = ownsSite
        self._authenticator = authenticator
        self.backlog = Backlog()
        self._trace = trace
        self._ended = False

    @property
    def over(self) -> bool:
        return self._ended or peerHasLeft(self.webRequest)

    def header(self, name: bytes) -> str | None:
        values = self.webRequest.requestHeaders.getRawHeaders(name)
        return b", ".join(values).decode("latin-1") if values else None

    def body(self, limit: int) -> bytes | None:
        if self.over or self.webRequest.content.seek(0, 2) > limit:
            return None
        return self._read(-1)

    def head(self) -> bytes:
        return b"" if self.over else self._read(HEAD_BYTES)

    def client(self) -> str:
        return str(getattr(self.webRequest.getClientAddress(), "host", ""))

    def location(self) -> tuple[str, str]:
        secure = self.webRequest.isSecure() or self.header(b"X-Forwarded-Proto") == "https"
        origin = f"{'https' if secure else 'http'}://{self.header(b'Host') or 'localhost'}"
        return origin, self.path.decode("latin-1")

    def scopeChallenge(self, error: JSON) -> Headers:
        return self._authenticator.insufficient(self, error)

    def setHeaders(self, headers: Headers) -> None:
        for name, value in headers.items():
            self.webRequest.setHeader(name, value)

    def respond(self, status: int, body: bytes = b"") -> None:
        if self.over:
            return
        request = self.webRequest
        if request.startedWriting:
            self.abort()
            return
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
        if self.webRequest.producer is None:
            self.webRequest.registerProducer(self.backlog, True)
        if self._trace is not None:
            for line in data.split(b"\n"):
                if message := line.partition(b"data: ")[2]:
                    self._trace("out", message)
        self.webRequest.write(data)
        self.backlog.wrote(len(data))

    def finish(self) -> None:
        if not self.over:
            self._ended = True
            if self.webRequest.producer is not None:
                self.webRequest.unregisterProducer()
            self.webRequest.finish()

    def abort(self) -> None:
        if not self.over:
            self._ended = True
            self.backlog.forget()
            self.webRequest.transport.abortConnection()

    def onDisconnect(self, callback: Callable[[], object]) -> None:
        if self.over:
            # Twisted tells nobody who asks after the fact.
            if not self.webRequest.finished:
                callback()
        elif self._watchers is None:
            self._watchers = [callback]
            self.webRequest.notifyFinish().addErrback(self._disconnected)
        else:
            self._watchers.append(callback)

    def _read(self, size: int) -> bytes:
        self.webRequest.content.seek(0)
        return bytes(self.webRequest.content.read(size))

    def _disconnected(self, reason: object) -> None:
        self.backlog.forget()
        for callback in self._watchers or ():
            callback()


_PHRASES = {421: b"Misdirected Request", 429: b"Too Many Requests"}
