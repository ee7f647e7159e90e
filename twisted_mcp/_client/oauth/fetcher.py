"""Putting a login's token on each request, and resending those that are challenged."""

from collections.abc import Mapping
from functools import partial
from math import inf
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from ..._fetch.origin import header, headersOf
from ..._fetch.routes import Route
from ..._fetch.uploads import Body
from ..errors import LoginFailed
from ..http.fetching import Fetcher
from ..waiting import Stopwatch, together
from .authorization import Declined
from .challenges import Challenge, challengeOf
from .flow import Flow
from .metadata import NoIssuer
from .options import OAuth
from .records import Login, Tokens
from .sharing import SharedWork
from .signing import Proofs
from .web import Web

_log = Logger("twisted_mcp")

# Enough for a login and a step-up, each followed by a DPoP nonce.
_MAX_RESENDS = 5
# Stands for the scopes of a step-up whose challenge names none.
_UNNAMED = ("",)
# So that a caller who retries does not open one page after another.
_DECLINED_SECONDS = 60.0


class LoginFetcher(Fetcher):
    """A `Fetcher` that logs in. A challenged request has not been run, so it is safe to resend.

    The time spent waiting for a person is put on the stopwatch `waiting`.
    """

    def __init__(
        self,
        reactor: Any,
        url: str,
        oauth: OAuth,
        headers: Mapping[str, str],
        route: Route,
        waiting: Stopwatch,
    ) -> None:
        super().__init__(reactor, url, None, headers, route)
        requireOAuth(oauth, headers)
        self._flow = Flow(oauth, Web(reactor, route, self.url, headers), self.peers, waiting)
        self._shared = SharedWork()
        self._proofs = Proofs()
        self._login: Login | None = None
        self._hasLoaded = False
        # These could not be renewed ahead of time, and are used until they expire.
        self._unrenewable: Tokens | None = None
        # For each scope that we have stepped up for, all that its login was asked with.
        self._steppedUp: dict[str, frozenset[str]] = {}
        # When a step-up for these scopes was last declined.
        self._declined: dict[tuple[str, ...], float] = {}

    async def fetch(
        self,
        method: bytes,
        headers: Mapping[str, Any],
        body: Body,
        mayAsk: bool = False,
        url: str = "",
    ) -> Any:
        firstRefused = inf
        for resends in range(_MAX_RESENDS + 1):
            login = await self._current()
            sign = partial(self._credentials, login)
            response = await self.send(method, headers, body, sign, url)
            self._proofs.heard(self.url, header(response, "dpop-nonce"))
            if response.code not in (401, 403) or resends == _MAX_RESENDS:
                break
            challenge = challengeOf(response.code, headersOf(response).get("www-authenticate", ""))
            if challenge is None:
                break
            isNew = bool(login and login.tokens and login.tokens.issued >= firstRefused)
            firstRefused = min(firstRefused, self._reactor.seconds())
            try:
                if not await self._meet(challenge, login, isNew, mayAsk):
                    break
            except BaseException:
                self.discard(response)
                raise
            self.discard(response)
        return response

    def secrets(self) -> list[str]:
        return super().secrets() + (self._login.secrets() if self._login else [])

    def close(self) -> Deferred[Any]:
        return together([self._shared.ended(), super().close()])

    async def finish(self) -> None:
        await self._flow.close()

    async def _meet(
        self, challenge: Challenge, used: Login | None, isNew: bool, mayAsk: bool
    ) -> bool:
        """Get what `challenge` asks for. False if that cannot help, so that the refusal stands.

        `isNew` says that the token that was `used` was got for this very request.
        """
        if used is not self._login or (challenge.error == "use_dpop_nonce" and used is not None):
            return True
        if used is not None and used.tokens is not None:
            # Some servers ask for a further scope with a 401, and a refresh has not helped.
            if isNew and not set(challenge.scopes) <= {*used.scopes, *used.tokens.scopes}:
                challenge = challenge.asStepUp()
            if challenge.lacksScopes:
                # A step-up says nothing of a later login that began again with fewer scopes.
                tried = [s for s, asked in self._steppedUp.items() if asked <= set(used.scopes)]
                if set(challenge.scopes or _UNNAMED) <= {*tried, *used.tokens.scopes}:
                    return False
            elif isNew:
                doubt = (
                    "expect another issuer or audience; "
                    'some issuers must be told that with params={"audience": ...}'
                )
                if used.tokens.isBound and not challenge.needsDPoP:
                    doubt = f"not take DPoP (if so, log out and do without it), or {doubt}"
                raise LoginFailed(
                    f"{self.place} answered HTTP 401 to a token that {used.issuer.name} had just "
                    f"given for it; the server may {doubt}"
                )

        if challenge.lacksScopes:
            since = self._reactor.seconds() - self._declined.get(challenge.scopes, -inf)
            mayAsk = mayAsk and abs(since) >= _DECLINED_SECONDS

        async def answer() -> None:
            try:
                self._login = await self._flow.answer(challenge, used, mayAsk)
            except Declined:
                if challenge.lacksScopes:
                    self._declined[challenge.scopes] = self._reactor.seconds()
                raise
            if challenge.lacksScopes:
                asked = frozenset(self._login.scopes)
                self._steppedUp |= dict.fromkeys(challenge.scopes or _UNNAMED, asked)

        try:
            await self._shared.run((challenge, mayAsk), answer)
        except NoIssuer:
            return False
        return True

    async def _current(self) -> Login | None:
        if not self._hasLoaded:
            await self._shared.run("load", self._load)
        tokens, now = self._login and self._login.tokens, self._reactor.seconds()
        if tokens and (
            tokens.hasExpired(now) if tokens is self._unrenewable else tokens.isDue(now)
        ):
            await self._shared.run("renew", self._renew)
        return self._login

    async def _load(self) -> None:
        try:
            self._login = await self._flow.stored()
        except LoginFailed as error:
            # The server may need no login. If it does, this comes up again as an error.
            _log.warn("Going on without a login: {error}", error=str(error))
        self._hasLoaded = True

    async def _renew(self) -> None:
        old = self._login
        assert old is not None and old.tokens is not None
        try:
            new = await self._flow.renew(old)
        except LoginFailed:
            # The issuer may have moved, or been replaced. Once the server refuses the token, we
            # look for it afresh, and report a failure then.
            self._unrenewable = old.tokens
            return
        if new is None and not old.tokens.hasExpired(self._reactor.seconds()):
            self._unrenewable = old.tokens
        elif self._login is old:
            self._login = new

    def _credentials(self, login: Login | None, method: bytes, url: str) -> dict[str, str]:
        if login is None or login.tokens is None:
            return {}
        token = login.tokens.access
        if not (login.tokens.isBound and login.dpopKey):
            return {"authorization": f"Bearer {token}"}
        now = self._reactor.seconds()
        proof = self._proofs.make(login.dpopKey, method.decode(), url, now, token)
        return {"authorization": f"DPoP {token}", "dpop": proof}


def requireOAuth(oauth: object, headers: Mapping[str, str]) -> None:
    if not isinstance(oauth, OAuth):
        raise TypeError(f"oauth must be an OAuth(...), not a {type(oauth).__name__}")
    if any(name.strip().lower() == "authorization" for name in headers):
        raise ValueError("give oauth or an Authorization header, not both")
