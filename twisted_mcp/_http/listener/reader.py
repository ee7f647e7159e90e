"""From a connection's bytes to heads and bodies, with no I/O."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from ..request import HTTPError
from .head import Head

# Room for a token of 64 KiB, beside cookies and what proxies add.
MAX_HEAD_BYTES = 96 * 2**10
MAX_FIELDS = 500

# A head ends with this, and so does a body in chunks.
_BLANK_LINE = b"\r\n\r\n"


class RequestReader:
    """Keeps what has arrived until it is asked for. Its methods raise `HTTPError`.

    httptools cannot pause, and does not say where a message ended. So it is never given more than
    up to the next blank line, or than the body's length. A body in chunks has a parser of its own.
    """

    __slots__ = ("_chunks", "_head", "_parser", "headBytes", "remaining", "unread")
    _chunks: "_Chunks"

    def __init__(self) -> None:
        self.unread = bytearray()
        # The size of the last head, or of as much as has come of the next.
        self.headBytes = 0
        # What is left of the body, or `None` until its last chunk.
        self.remaining: int | None = 0
        # What has come of a head that is not whole yet.
        self._head = bytearray()
        # `None` while it is not following the messages, until the next head.
        self._parser: HttpRequestParser | None = None

    @property
    def isInHead(self) -> bool:
        return bool(self._head)

    def receive(self, data: bytes) -> None:
        self.unread += data

    def head(self) -> Head | None:
        """The next head, if all of it is there. The body before it must have ended."""
        begun = self._head
        if not begun and self.unread[0] in b"\r\n":
            # Some clients end a body with a line break that its length leaves out.
            self.unread = self.unread.lstrip(b"\r\n")
        head = _takeToBlankLine(self.unread, begun, MAX_HEAD_BYTES + 1 - len(begun))
        self._parser = self._parser or HttpRequestParser(None)
        try:
            self._parser.feed_data(head)
        except HttpParserUpgrade:
            # We ignore the offer of another protocol, but llhttp would skip the body.
            self._parser = None
        except HttpParserError as error:
            raise _invalid(error) from None
        if begun:
            begun += head
            head, self._head = begun, bytearray()
        self.headBytes = size = len(head)
        if size > MAX_HEAD_BYTES:
            raise _tooLong("the request's line and headers are")
        if head[-4:] != _BLANK_LINE:
            self._head = head
            return None
        text = head[:-4].decode("latin-1")
        if size > MAX_FIELDS and text.count("\n") > MAX_FIELDS:
            raise HTTPError(431, f"the request is over the limit of {MAX_FIELDS} headers")
        whole = Head(text)
        self.remaining = whole.length
        if whole.length is None:
            self._parser, self._chunks = None, _Chunks()
        elif "proxy-connection" in whole.values:
            # llhttp takes it for `Connection`, and might refuse the next request.
            self._parser = None
        return whole

    def body(self, most: int) -> bytes:
        """What has arrived of the last head's body, up to `most` bytes."""
        if self.remaining is None:
            piece = self._chunks.read(self.unread, most)
            if self._chunks.hasEnded:
                self.remaining = 0
            return piece
        piece = bytes(self.unread[: most if most < self.remaining else self.remaining])
        del self.unread[: len(piece)]
        self.remaining -= len(piece)
        if self._parser is not None:
            self._parser.feed_data(piece)
        return piece


class _Chunks:
    """Decodes one body in chunks. Its extensions and trailers are dropped."""

    def __init__(self) -> None:
        self.hasEnded = False
        self._body = bytearray()
        self.on_body = self._body.extend
        self._last = bytearray()
        # How much has come since the last of a chunk's data.
        self._overhead = 0
        self._parser = HttpRequestParser(self)
        self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    def on_message_complete(self) -> None:
        self.hasEnded = True

    def read(self, unread: bytearray, most: int) -> bytes:
        body = self._body
        while unread and not self.hasEnded and len(body) < most:
            piece, size = _takeToBlankLine(unread, self._last, most - len(body)), len(body)
            try:
                self._parser.feed_data(piece)
            except (HttpParserError, HttpParserUpgrade) as error:
                raise _invalid(error) from None
            self._last = (self._last + piece[-3:])[-3:]
            self._overhead = 0 if len(body) > size else self._overhead + len(piece)
            if self._overhead > MAX_HEAD_BYTES:
                raise _tooLong("a chunk's extensions, or the trailers, are")
        decoded = bytes(body)
        body.clear()
        return decoded


def _takeToBlankLine(unread: bytearray, before: bytearray, most: int) -> bytearray:
    """Take up to `most` bytes, but none past a blank line, which may have begun in `before`."""
    if before and (found := (before[-3:] + unread[:3]).find(_BLANK_LINE)) >= 0:
        most = min(most, found + 4 - len(before[-3:]))
    elif (found := unread.find(_BLANK_LINE, 0, most)) >= 0:
        most = found + 4
    piece = unread[:most]
    del unread[:most]
    return piece


def _invalid(error: Exception) -> HTTPError:
    return HTTPError(400, f"the request is not valid HTTP/1.1: {error}")


def _tooLong(what: str) -> HTTPError:
    return HTTPError(431, f"{what} over the limit of {MAX_HEAD_BYTES} bytes")
