"""From a connection's bytes to heads and bodies, with no I/O."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from ..request import HTTPError
from .head import Head

# Room for a token of 64 KiB, beside cookies and what proxies add.
MAX_HEAD_BYTES = 96 * 2**10
MAX_FIELDS = 500

# A head ends with this, and so does a body in chunks.
_BLANK_LINE = b"\n\r\n"
_CHUNKED_HEAD = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


class _Chunks:
    """Takes httptools' callbacks for a body in chunks. Trailers are dropped."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append
        self.hasEnded = False

    def on_message_complete(self) -> None:
        self.hasEnded = True


class RequestReader:
    """Keeps what has arrived until it is asked for. Its methods raise `HTTPError`.

    httptools cannot pause, and does not say where a message ended. So it is never given more than
    up to the next blank line, and each head and each body in chunks has a parser of its own. That
    also keeps the body of a request with `Upgrade`, which llhttp would leave unread.
    """

    _parser: HttpRequestParser
    _chunks: _Chunks

    def __init__(self) -> None:
        self._buffer = bytearray()
        # How much of the buffer the parser has had. It may be the start of a blank line.
        self._fed = 0
        # What the parser has had of this head, or since the last data of a chunk.
        self._overhead = 0
        self._head: Head | None = None
        # What is left of the body, or `None` until its last chunk.
        self._remaining: int | None = 0

    @property
    def unread(self) -> int:
        return len(self._buffer) - self._fed

    @property
    def isInHead(self) -> bool:
        return self._head is not None and bool(self._head.target)

    @property
    def bodyHasEnded(self) -> bool:
        return self._remaining == 0

    def receive(self, data: bytes) -> None:
        self._buffer += data

    def head(self) -> Head | None:
        """The next head, if all of it is there. The body before it must have ended."""
        head = self._head
        if head is None:
            head = self._head = Head()
            self._parser, self._overhead = HttpRequestParser(head), 0
        while not head.hasEnded:
            if not self._feed(MAX_HEAD_BYTES + 1 - self._overhead):
                return None
            if self._overhead > MAX_HEAD_BYTES:
                raise _tooLong("the request's line and headers are")
            if len(head.fields) > MAX_FIELDS:
                raise HTTPError(431, f"the request is over the limit of {MAX_FIELDS} headers")
        head.complete(self._parser.get_method(), self._parser.get_http_version())
        self._head, self._remaining = None, head.length
        if head.length is None:
            self._chunks = _Chunks()
            self._parser, self._overhead = HttpRequestParser(self._chunks), 0
            self._parser.feed_data(_CHUNKED_HEAD)
        else:
            self._dropFed()
        return head

    def body(self, most: int) -> bytes:
        """What has arrived of the last head's body, up to `most` bytes."""
        if self._remaining is None:
            return self._bodyInChunks(most)
        piece = bytes(self._buffer[: min(most, self._remaining)])
        del self._buffer[: len(piece)]
        self._remaining -= len(piece)
        return piece

    def _bodyInChunks(self, most: int) -> bytes:
        body, chunks = bytearray(), self._chunks
        while not chunks.hasEnded and self._feed(most - len(body)):
            if chunks.pieces:
                body += b"".join(chunks.pieces)
                chunks.pieces.clear()
                self._overhead = 0
            elif self._overhead > MAX_HEAD_BYTES:
                raise _tooLong("a chunk's extensions, or the trailers, are")
        if chunks.hasEnded:
            self._remaining = 0
            self._dropFed()
        return bytes(body)

    def _feed(self, most: int) -> bool:
        """Give the parser up to `most` bytes, and no more than one blank line. False if none."""
        buffer, start = self._buffer, self._fed
        end = min(len(buffer), start + most)
        if end <= start:
            return False
        if (blank := buffer.find(_BLANK_LINE, 0, end)) >= 0:
            end = blank + len(_BLANK_LINE)
        try:
            self._parser.feed_data(buffer[start:end])
        except HttpParserUpgrade:
            # A server may ignore the offer of another protocol.
            pass
        except HttpParserError as error:
            raise HTTPError(400, f"the request is not valid HTTP/1.1: {error}") from None
        self._overhead += end - start
        self._fed = min(end, len(_BLANK_LINE) - 1)
        del buffer[: end - self._fed]
        return True

    def _dropFed(self) -> None:
        del self._buffer[: self._fed]
        self._fed = 0


def _tooLong(what: str) -> HTTPError:
    return HTTPError(431, f"{what} over the limit of {MAX_HEAD_BYTES} bytes")
