"""An issuer's signing keys: fetched, cached, and fetched again when they rotate."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure
from twisted.web.client import Agent
from twisted.web.http_headers import Headers

from .._async.bodies import readBody
from .._async.once import Once
from .._wire.codec import decode
from .._wire.errors import busy

_log = Logger("twisted_mcp")

FRESH_SECONDS = 600.0
# While the issuer is away, keys serve for this long.
USABLE_SECONDS = 24 * 3600.0
# So that tokens with made-up key ids cannot have us flood the issuer.
PAUSE_SECONDS = 10.0
TIMEOUT_SECONDS = 10.0
MAX_BYTES = 2**20


class Keys:
    """The keys at one JWKS URL."""

    def __init__(self, url: str, reactor: Any) -> None:
        parts = urlsplit(url)
        if parts.scheme != "https" and not (parts.scheme == "http" and _isLoopback(parts.hostname)):
            raise ValueError(f"the JWKS URL {url!r} must be https, unless it is on loopback")
        self._url = url
        self._reactor = reactor
        self._keys: list[Any] = []
        self._fetched = self._tried = float("-inf")
        self._failed = False
        self._refreshing: Once[None] | None = None

    async def matching(self, keyId: object, *, doubted: bool = False) -> list[Any]:
        """The keys that may have signed a token. Raises `ProtocolError` if there is no telling.

        They are `doubted` once they have failed, since a new key need not have a new id.
        """
        now = self._reactor.seconds()
        # Ages are absolute, or a clock that is set back would keep old keys and shut out new ones.
        age = abs(now - self._fetched)
        usable = age < USABLE_SECONDS and self._known(keyId) and not doubted
        if (not usable or age >= FRESH_SECONDS) and abs(now - self._tried) >= PAUSE_SECONDS:
            self._refresh()
        if not usable and self._refreshing is not None:
            await self._refreshing.wait()
        # During an outage an unknown key may be a new one, and a 401 would cost a good token.
        if not usable and self._failed:
            raise busy("the keys of the tokens' issuer cannot be fetched")
        return self._known(keyId)

    async def stillHas(self, key: Any) -> bool:
        """For a key that `matching` gave. Each fetch makes new ones, so it is false after that."""
        isFresh = abs(self._reactor.seconds() - self._fetched) < FRESH_SECONDS
        return id(key) in map(id, self._keys if isFresh else await self.matching(key.kid))

    def _known(self, keyId: object) -> list[Any]:
        return [key for key in self._keys if keyId is None or key.kid == keyId]

    def _refresh(self) -> None:
        if self._refreshing is None:
            self._tried, self._refreshing = self._reactor.seconds(), Once()
            fetching = Deferred.fromCoroutine(self._fetch())
            fetching.addTimeout(TIMEOUT_SECONDS, self._reactor)
            fetching.addBoth(self._refreshed, self._refreshing)

    def _refreshed(self, outcome: list[Any] | Failure, refreshing: Once[None]) -> None:
        self._failed = isinstance(outcome, Failure)
        if isinstance(outcome, Failure):
            _log.error(
                "Cannot fetch keys from {url}: {reason!r}", url=self._url, reason=outcome.value
            )
        else:
            self._keys, self._fetched = outcome, self._reactor.seconds()
        self._refreshing = None
        refreshing.fire(None)

    async def _fetch(self) -> list[Any]:
        from joserfc import jwk

        # Some content networks turn away a request that names no agent.
        headers = Headers(
            {
                b"Accept": [b"application/jwk-set+json, application/json"],
                b"User-Agent": [b"twisted-mcp"],
            }
        )
        response = await Agent(self._reactor).request(b"GET", self._url.encode(), headers)
        body = await readBody(self._reactor, response, MAX_BYTES)
        if response.code != 200:
            raise ValueError(f"the answer was HTTP {response.code}")
        keys = []
        for described in decode(body)["keys"]:
            # A set may hold keys for encryption, or of a kind that is newer than our library.
            with suppress(Exception):
                if described["kty"] != "oct" and described.get("use", "sig") == "sig":
                    keys.append(jwk.import_key(described))
        return keys


def _isLoopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
