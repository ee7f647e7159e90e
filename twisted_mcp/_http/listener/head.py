"""A request's first line and header fields, and what they say of its framing."""

from urllib.parse import urlsplit

from ..request import HTTPError


class Head:
    """Made from text that llhttp has passed. Raises `HTTPError` for one that cannot be served.

    llhttp has checked the syntax, and refused a `Content-Length` that is repeated, is no number,
    or stands beside a `Transfer-Encoding`. The rest of what RFC 9112 asks is checked here. The
    text is cut up here too, since llhttp's callbacks took a tenth of the time of a whole call.
    """

    def __init__(self, text: str) -> None:
        self.lines = text.split("\r\n")
        try:
            self.method, self.target, version = self.lines.pop(0).split(" ")
        except ValueError:
            raise HTTPError(400, "the first line must be like POST /mcp HTTP/1.1") from None
        # By name in lower case, with repeats joined by commas.
        values: dict[str, str] = {}
        self.values = values
        for line in self.lines:
            name, _, value = line.partition(":")
            values[name.lower()] = value.strip(" \t")
        if len(values) < len(self.lines):
            self._joinRepeats()
        self.isHTTP10 = version == "HTTP/1.0"
        if not self.isHTTP10 and version != "HTTP/1.1":
            raise HTTPError(505, "this server speaks HTTP/1.1 and HTTP/1.0")
        if not self.isHTTP10 and "host" not in values:
            raise HTTPError(400, "HTTP/1.1 needs the header Host")
        self.path = self.target.partition("?")[0]
        if self.path[:1] != "/":
            self._readWholeURL()
        # `None` for a body in chunks. Zeros in front could make it longer than `int` will read.
        self.length: int | None = int(values.get("content-length", "").lstrip("0") or 0)
        if "transfer-encoding" in values:
            self._readEncoding(values["transfer-encoding"])
        self.expectsContinue = "expect" in values and not self.isHTTP10
        if self.expectsContinue and values["expect"].lower() != "100-continue":
            raise HTTPError(417, "the header Expect can only be 100-continue")
        self.keepAlive = not self.isHTTP10
        if "connection" in values:
            options = values["connection"].lower().replace(",", " ").split()
            self.keepAlive = (self.keepAlive or "keep-alive" in options) and "close" not in options

    def fields(self) -> list[tuple[str, str]]:
        parts = (line.partition(":") for line in self.lines)
        return [(name, value.strip(" \t")) for name, _, value in parts]

    def _joinRepeats(self) -> None:
        repeats: dict[str, list[str]] = {}
        for name, value in self.fields():
            repeats.setdefault(name.lower(), []).append(value)
        if len(repeats.get("host", ())) > 1:
            raise HTTPError(400, "the header Host is given twice")
        self.values.update({name: ", ".join(each) for name, each in repeats.items()})

    def _readWholeURL(self) -> None:
        """The form that is sent to a proxy. Its host stands for the header."""
        try:
            url = urlsplit(self.target)
        except ValueError:
            raise HTTPError(400, "the request's target is neither a path nor a URL") from None
        if url.netloc:
            self.path, self.values["host"] = url.path or "/", url.netloc

    def _readEncoding(self, encoding: str) -> None:
        if self.isHTTP10 or "content-length" in self.values:
            raise HTTPError(400, "the length is ambiguous; send only Content-Length")
        if encoding.lower() != "chunked":
            raise HTTPError(400, "the header Transfer-Encoding can only be chunked")
        self.length = None


# To answer a request whose own head could not be read.
UNREADABLE = Head("GET / HTTP/1.0")
