"""Single HTTP requests to a server: its token, and what their failures mean to a client."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote_plus, urljoin, urlsplit

from ..._fetch.errors import BadBody, BodyTooLong, FetchFailed, Unconnected
from ..._fetch.origin import Credentials, Origin, checkedRequest, checkedURL, header, headersOf
from ..._fetch.routes import Route
from ..._fetch.uploads import Body
from ..._wire.codec import quoted
from ..concealing import SHORTEST_SECRET, concealed, secretsIn, spellingsOf
from ..errors import BadReply, Disconnected, HTTPFailure, Unreached, shown, tooLong
from ..retryafter import retryAfterIn, waitInWords
from ..waiting import consult

Token = str | Callable[[], object]

_REMEDIES = {
    401: "give a valid token",
    403: "the token or this host is not allowed",
    404: "check the URL's path, which is often /mcp",
    405: "check the URL's path, which is often /mcp or /sse",
}


class Fetcher(Origin):
    """Makes HTTP requests to one URL, with its credentials. Fails with the client's own errors."""

    _ifNotHTTP = "it does not speak HTTP; for JSON lines, write tcp:HOST:PORT"

    def __init__(
        self, reactor: Any, url: str, token: Token | None, headers: Mapping[str, str], route: Route
    ) -> None:
        super().__init__(
            reactor, checkedRequest(url, token is not None, headers, route), headers, route
        )
        self._secrets = secretsIn(self.url, headers)
        self._lastToken = ""
        self._token = token if token is None or callable(token) else _checkedToken(token)
        self._postURL = self.url

    async def fetch(
        self,
        method: bytes,
        headers: Mapping[str, Any],
        body: Body,
        mayAsk: bool = False,
        url: str = "",
    ) -> Any:
        """The response, whose body is still to be read.

        `mayAsk` says that the request is worth asking a person to log in for. `url` is another
        address in its origin.
        """
        bearer = {}
        if (token := self._token) is not None:
            token = _checkedToken(await consult(token)) if callable(token) else token
            self._lastToken = token
            bearer = {"authorization": f"Bearer {token}"}
        return await self.send(method, headers, body, lambda method, url: bearer, url)

    async def send(
        self,
        method: bytes,
        headers: Mapping[str, Any],
        body: Body,
        sign: Credentials,
        url: str = "",
    ) -> Any:
        """Like `fetch`, with the credentials that `sign` gives for each address on the way."""
        url = url or (self._postURL if method == b"POST" else self.url)
        return await self.request(method, url, headers, body, sign)

    async def finish(self) -> None:
        """After `close`, wait for what must not be cut short. That has its own time limits."""

    def postTo(self, endpoint: str) -> None:
        """Send every later POST to `endpoint`, which the last response has named."""
        try:
            url = checkedURL(urljoin(self._answeredAt or self.url, endpoint))
        except ValueError as error:
            raise BadReply(f"the server named an endpoint for messages, but {error}") from None
        if _originOf(url) != _originOf(self.url):
            raise BadReply(
                f"{self.place} wants messages sent to {quoted(url.partition('?')[0], 300)}, which "
                "is another origin; connect there if you trust it"
            )
        self._postURL = url

    def secrets(self) -> list[str]:
        """The credentials that go with our requests."""
        return [self._lastToken, *self._secrets, *map(unquote_plus, self._secrets)]

    def spellings(self) -> set[str]:
        """Every way in which a server may repeat those. It is slow, so ask once for a response."""
        return {it for each in set(self.secrets()) for it in spellingsOf(each, SHORTEST_SECRET)}

    def refusal(
        self, response: Any, detail: Any, conceal: Callable[[str], str] = str, body: str = ""
    ) -> HTTPFailure:
        """`detail` is the text or JSON to show of the `body`.

        `conceal` takes out those credentials that we do not know for such.
        """
        status, ours = response.code, self.spellings()
        headers = {name: conceal(concealed(it, ours)) for name, it in headersOf(response).items()}
        said = f"answered HTTP {status}" + (f" with {shown(detail)}" if detail else "")
        said += waitInWords(retryAfterIn(headers))
        parts = [f"{self.place} {said}"]
        if location := conceal(concealed(header(response, "location"), ours)):
            parts.append(f"it points to {quoted(location, 300)}; connect there if you trust it")
        elif status in _REMEDIES:
            parts.append(_REMEDIES[status])
        failure = HTTPFailure("; ".join(parts), status, headers, body)
        # These two are about our credentials, and may quote a part of them.
        failure._said = "" if status in (401, 407) else f"it {said}"
        return failure

    def _reworded(self, error: FetchFailed) -> Exception:
        if isinstance(error, BodyTooLong):
            return tooLong(error.limit)
        if isinstance(error, BadBody):
            return BadReply(str(error))
        return (Unreached if isinstance(error, Unconnected) else Disconnected)(str(error))


def _originOf(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _checkedToken(token: object) -> str:
    if not isinstance(token, str):
        raise TypeError(f"a token must be a string, not a {type(token).__name__}")
    bare = re.sub(r"(?i)^bearer\s+", "", token.removeprefix("\ufeff").strip())
    if not re.fullmatch(r"[\x21-\x7e]+", bare):
        raise ValueError("the token is empty, or holds spaces or characters that are not ASCII")
    return bare
