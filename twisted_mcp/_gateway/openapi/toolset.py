"""The toolset of a web API, and how the gateway opens it."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import attrs
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from ..._async.once import Once
from ..._async.threads import Threads
from ..._client.client import Client
from ..._client.connecting import isURL
from ..._client.errors import BadReply, Disconnected
from ..._client.http.fetching import Fetcher
from ..._client.oauth.fetcher import LoginFetcher
from ..._client.session.opening import establish
from ..._client.session.session import Session
from ..._client.settings import Settings
from ..._client.waiting import Stopwatch
from ..._fetch.origin import checkedURL
from ..._fetch.routes import Route
from ..._wire.codec import JSON, encode, quoted
from ..._wire.revisions import STATELESS
from ..connections.source import Source, shownURL, withoutKeys
from ..relaying import Terms
from ..upstream import Upstream
from .catalog import Catalog, Choice, serverOf
from .document import MAX_BYTES, Document
from .keys import Keys, looksLikeKey
from .operation import folded
from .redirects import followed, isSameOrigin
from .transport import APITransport

_log = Logger("twisted_mcp")

_CALL_SECONDS = 60.0
_MAX_WARNINGS = 100


class OpenAPI(Upstream):
    """A web API as a toolset, with a tool for each operation of its OpenAPI or Swagger `document`.

    That is a file, a URL or a dict. `url` replaces the document's servers. `tags` and `methods`
    choose operations. `secrets` are hidden in answers, besides the keys that are recognised.
    The other keywords are those of an `Upstream` that has a URL, such as `headers`, `tools` and
    `timeout`. Raises `ValueError` for a file that cannot be read.
    """

    def __init__(
        self,
        name: str,
        document: str | os.PathLike[str] | Mapping[str, Any] | Document,
        *,
        url: str | None = None,
        tags: Iterable[str] | None = None,
        methods: Iterable[str] | None = None,
        secrets: Iterable[str] = (),
        **options: Any,
    ) -> None:
        isOwn = bool(options.get("login")) or "${caller." in str(options.get("headers"))
        try:
            if url is not None and not isURL(url := url.strip()):
                raise ValueError('its "url" must begin with http:// or https://')
            if options.get("revision") is not None:
                raise ValueError("revision is for an MCP server")
            given = _documentOf(document)
            hidden = [secrets] if isinstance(secrets, str) else list(secrets)
            self._loader = Loader(name, given, url, Choice.of(tags, methods), isOwn, hidden)
            target = url or (given if isinstance(given, str) else serverOf(given, ""))
        except ValueError as error:
            raise ValueError(f'upstream "{name}": {error}') from None
        # Nothing is kept between calls, so only callers' own values need keeping apart.
        defaults = {"shared": not isOwn, "timeout": _CALL_SECONDS}
        super().__init__(
            name, target, **defaults | {k: v for k, v in options.items() if v is not None}
        )

    def _serve(self, source: Source, terms: Terms) -> None:
        super()._serve(attrs.evolve(source, dial=self._loader.connect), terms)


def _documentOf(given: Any) -> Document | str:
    if isinstance(given, Document):
        return given
    if isinstance(given, Mapping):
        return Document.parse(encode(dict(given)))
    if isinstance(given, str) and isURL(given):
        return given.strip()
    return Document.read(Path(given).expanduser())


class Loader:
    """Opens clients of one API. The first makes the catalog, fetching the document if need be."""

    def __init__(
        self,
        name: str,
        document: Document | str,
        url: str | None,
        choice: Choice,
        isOwn: bool,
        secrets: list[str],
    ) -> None:
        self._name = name
        self._document = document
        self._url = url
        self._choice = choice
        self._isOwn = isOwn
        self._secrets = secrets
        # It outlasts an attempt to connect that gives up, or a slow one would never be finished.
        self._catalog: Once[Catalog] | None = None
        self._loading = DeferredLock()

    def connect(self, address: str, options: JSON) -> Deferred[Client]:
        """`options` are those of `connect`, with one party's values filled in."""
        options = options | {"revision": STATELESS.name}
        headers, oauth = options.pop("headers", {}), options.pop("oauth", None)
        route = Route(
            proxy=options.pop("proxy", None),
            allowUnencrypted=options.pop("allowUnencrypted", False),
        )
        settings = Settings(**options)
        reactor = settings.reactor

        def fetcherOf(url: str, isBare: bool = False) -> Fetcher:
            """Only the entry's own origin is given its credentials."""
            if isBare or not isSameOrigin(url, address):
                fetcher = Fetcher(reactor, url, None, {}, route)
            elif oauth is None:
                fetcher = Fetcher(reactor, address, None, headers, route)
            else:
                fetcher = LoginFetcher(
                    reactor, address, oauth, headers, route, Stopwatch(reactor.seconds)
                )
            # One caller's cookie could otherwise go with another's request.
            fetcher.refuseCookies()
            fetcher.leaveRedirects()
            return fetcher

        async def dial(settings: Settings) -> Session:
            making = await self._loading.run(self._begin, fetcherOf, headers, reactor)
            try:
                catalog = await making.wait()
            except ValueError as error:
                if isinstance(self._document, str):
                    # It may have been mended by the next attempt.
                    self._catalog = None
                raise Disconnected(f"its document cannot be served: {error}") from None
            if (headers or oauth) and not isSameOrigin(catalog.url, address):
                raise Disconnected(
                    f"its document would send its credentials to {quoted(shownURL(catalog.url))}; "
                    'give that as "url" if you trust it'
                )
            fetcher = fetcherOf(catalog.url)
            fixed = self._fixed(headers)
            declared = (it for (_, name), it in fixed.items() if name in catalog.keyNames)
            secrets = [*self._secrets, *filter(looksLikeKey, declared)]
            names = [name for _, name in fixed]

            def keys() -> Keys:
                return Keys([*secrets, *fetcher.secrets()], names)

            return Session(settings, lambda session: APITransport(session, catalog, fetcher, keys))

        return establish(dial, settings).addCallback(Client)

    async def _begin(
        self, fetcherOf: Callable[[str, bool], Fetcher], headers: Mapping[str, str], reactor: Any
    ) -> Once[Catalog]:
        if self._catalog is not None:
            return self._catalog
        given, source, data = self._document, "", b""
        if isinstance(given, str):
            # All callers get these tools, so no one caller's credentials may fetch them.
            source, data = await _download(fetcherOf(given, self._isOwn), given)
        fixed = frozenset(self._fixed(headers))

        def build() -> Catalog:
            document = Document.parse(data) if isinstance(given, str) else given
            return Catalog(document, self._choice, self._url, source, fixed)

        # A large document takes seconds, in which the server's other calls must go on.
        threads, self._catalog = Threads(reactor, 1), Once()
        threads.run(build).addCallback(self._report).addBoth(self._catalog.fire)
        threads.stop()
        return self._catalog

    def _fixed(self, headers: Mapping[str, str]) -> dict[tuple[str, str], str]:
        """What the entry sends with every request, by its place and its `folded` name."""
        query = parse_qsl(urlsplit(self._url or "").query, keep_blank_values=True)
        fixed = {("header", folded(name)): value.strip() for name, value in headers.items()}
        return fixed | {("query", folded(name)): value for name, value in query}

    def _report(self, catalog: Catalog) -> Catalog:
        problems = [f"leaves out {what}, as {why}" for what, why in catalog.leftOut.items()]
        if more := len(problems[_MAX_WARNINGS:]):
            problems[_MAX_WARNINGS:] = [f"leaves out {more} more operations"]
        for problem in problems:
            _log.warn("{name} {problem}", name=self._name, problem=problem)
        return catalog


async def _download(fetcher: Fetcher, given: str) -> tuple[str, bytes]:
    """Where the document was found, without any query, and its bytes. Closes `fetcher`."""
    url, accept = checkedURL(given), {"accept": "application/json, application/yaml, */*;q=0.1"}
    try:
        url, response = await followed(fetcher, "get", url, accept)
        if response.code != 200:
            fetcher.discard(response)
            raise Disconnected(f"it answered HTTP {response.code}; give the address that has it")
        return url.partition("?")[0], await fetcher.read(response, MAX_BYTES)
    except (BadReply, Disconnected) as error:
        cause = withoutKeys(str(error), given).partition("; raise ")[0]
        raise Disconnected(f"cannot fetch its document from {shownURL(given)}: {cause}") from None
    finally:
        await fetcher.close()
        await fetcher.finish()
