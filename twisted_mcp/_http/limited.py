"""Refusing a request's body before it is stored."""

from io import BytesIO
from typing import Any

from twisted.web.server import Request

from .request import HEAD_BYTES, HTTPError, leadingId, tooLarge


class LimitedRequest(Request):
    """A Site's `requestFactory` that answers 413 to a body over `maxBodyBytes`, without storing it.

    A resource runs only once the body is stored, so this is the way to bound it in a Site of
    your own. It applies to the whole Site. Subclass it to set another limit.
    """

    maxBodyBytes = 16 * 2**20

    content: Any
    _received = 0
    _refused = False
    _head = b""

    def gotLength(self, length: int | None) -> None:
        if length is not None and length > self.maxBodyBytes:
            self._refuse(self._tooLarge())
        else:
            super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        if self._received < HEAD_BYTES:
            self._head += data[: HEAD_BYTES - self._received]
        self._received += len(data)
        if not self._refused and self._received > self.maxBodyBytes:
            self._refuse(self._tooLarge())
        # The rest is read and dropped, or a sender that is still writing would never see why.
        if not self._refused:
            self.content.write(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self._refused:
            self.loseConnection()
        else:
            super().requestReceived(command, path, version)

    def _tooLarge(self) -> HTTPError:
        return tooLarge(self.maxBodyBytes, "maxBodyBytes")

    def _refuse(self, refusal: HTTPError) -> None:
        self._refused = True
        if self.content is not None:
            self.content.close()
        self.content = BytesIO()
        self.requestHeaders.removeHeader(b"Expect")
        # The channel tells a request its version only with the end of the body.
        self.clientproto = b"HTTP/1.1"
        body = refusal.body(leadingId(self._head))
        self.setResponseCode(refusal.status)
        fixed = {b"Content-Type": b"application/json", b"Content-Length": b"%d" % len(body)}
        for name, value in {**refusal.headers, **fixed, b"Connection": b"close"}.items():
            self.setHeader(name, value)
        self.write(body)
