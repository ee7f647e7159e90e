"""A request's first line and header fields, and what they say of its framing."""

from urllib.parse import urlsplit

from ..request import HTTPError


class Head:
    """Filled in by httptools' callbacks, and then by `complete`.

    llhttp has checked the syntax, and refused a `Content-Length` that is repeated, is no number,
    or stands beside a `Transfer-Encoding`. The rest of what RFC 9112 asks is checked here.
    """

    # Class defaults, which also serve to answer a head that could not be read.
    hasEnded = False
    method = b""
    target = b""
    path = b""
    isHTTP10 = False
    keepAlive = False
    expectsContinue = False
    # `None` for a body in chunks.
    length: int | None = 0

    def __init__(self) -> None:
        self.fields: list[tuple[bytes, bytes]] = []
        # By name in lower case, with repeats joined by commas.
        self.values: dict[bytes, bytes] = {}

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name, value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        self.hasEnded = True

    def complete(self, method: bytes, version: str) -> None:
        """Raises `HTTPError` for a request that cannot be served, or whose end is in doubt."""
        self.method = method
        values = self.values = {name.lower(): value for name, value in self.fields}
        if len(values) < len(self.fields):
            self._joinRepeats()
        if version == "1.0":
            self.isHTTP10 = True
        elif version != "1.1":
            raise HTTPError(505, "this server speaks HTTP/1.1 and HTTP/1.0")
        elif b"host" not in values:
            raise HTTPError(400, "HTTP/1.1 needs the header Host")
        self.path = self.target.partition(b"?")[0]
        if self.path[:1] != b"/":
            self._readWholeURL()
        if b"transfer-encoding" in values:
            self._readEncoding(values[b"transfer-encoding"])
        elif b"content-length" in values:
            # Zeros in front could make it longer than `int` will read.
            self.length = int(values[b"content-length"].lstrip(b"0") or b"0")
        if b"expect" in values and not self.isHTTP10:
            if values[b"expect"].lower() != b"100-continue":
                raise HTTPError(417, "the header Expect can only be 100-continue")
            self.expectsContinue = True
        if b"connection" in values:
            options = values[b"connection"].lower().replace(b",", b" ").split()
            isWanted = b"keep-alive" in options or not self.isHTTP10
            self.keepAlive = isWanted and b"close" not in options
        else:
            self.keepAlive = not self.isHTTP10

    def _joinRepeats(self) -> None:
        repeats: dict[bytes, list[bytes]] = {}
        for name, value in self.fields:
            repeats.setdefault(name.lower(), []).append(value)
        if len(repeats.get(b"host", ())) > 1:
            raise HTTPError(400, "the header Host is given twice")
        self.values.update({name: b", ".join(each) for name, each in repeats.items()})

    def _readWholeURL(self) -> None:
        """The form that is sent to a proxy. Its host stands for the header."""
        try:
            url = urlsplit(self.target)
        except ValueError:
            raise HTTPError(400, "the request's target is neither a path nor a URL") from None
        if url.netloc:
            self.path, self.values[b"host"] = url.path or b"/", url.netloc

    def _readEncoding(self, encoding: bytes) -> None:
        if self.isHTTP10 or b"content-length" in self.values:
            raise HTTPError(400, "the length is ambiguous; send only Content-Length")
        if encoding.lower() != b"chunked":
            raise HTTPError(400, "the header Transfer-Encoding can only be chunked")
        self.length = None
