"""Logging in before a server asks for it, and logging out."""

from collections.abc import Mapping
from typing import Any

from twisted.internet.defer import Deferred

from ..._async.cancellation import inTime
from ..._fetch.origin import checkedURL, headersOf
from ..._fetch.routes import Route
from ..._wire.codec import encode
from ..._wire.messages import request
from ..errors import LoginFailed, TimedOut
from ..http.fetching import Fetcher
from ..http.responses import POST_HEADERS
from ..settings import orGlobal
from ..waiting import Stopwatch
from .challenges import Challenge, challengeOf
from .endpoints import Endpoints
from .fetcher import requireOAuth
from .flow import Flow
from .options import OAuth
from .records import TooNew, Unreadable
from .stores import Logins
from .web import Web

_PROBE_SECONDS = 30.0


def login(
    url: str,
    oauth: OAuth,
    *,
    headers: Mapping[str, str] | None = None,
    trustRoot: Any = None,
    agent: Any = None,
    proxy: str | None = None,
    reactor: Any = None,
    allowUnencrypted: bool = False,
) -> Deferred[None]:
    """Log in to the server at `url` now, and store the login, even if there is one already.

    A server that challenges only some calls needs this. The keywords are those of `connect`.
    """

    async def logIn() -> None:
        route = Route(trustRoot, agent, proxy, allowUnencrypted)
        web = _webOf(url, oauth, headers, route, reactor)
        challenge, peers = await challengeAt(web)
        await Flow(oauth, web, peers, Stopwatch(web.reactor.seconds)).logIn(challenge)

    return Deferred.fromCoroutine(logIn())


def logout(
    url: str,
    oauth: OAuth,
    *,
    headers: Mapping[str, str] | None = None,
    trustRoot: Any = None,
    agent: Any = None,
    proxy: str | None = None,
    reactor: Any = None,
    allowUnencrypted: bool = False,
) -> Deferred[bool]:
    """Forget all that is stored for the server at `url`, and have its tokens revoked.

    Gives whether there was anything. If an issuer does not revoke them, they are forgotten all
    the same, and it fails with `LoginFailed`.
    """

    async def logOut() -> bool:
        route = Route(trustRoot, agent, proxy, allowUnencrypted)
        web = _webOf(url, oauth, headers, route, reactor)
        return await logOutAt(web, oauth)

    return Deferred.fromCoroutine(logOut())


async def challengeAt(web: Web) -> tuple[Challenge, set[str]]:
    """What the server asks of a request with no token, and the addresses that it was reached at."""
    fetcher = Fetcher(web.reactor, web.server, None, web.headers, web.route)
    try:
        late = TimedOut(f"the server did not answer in {_PROBE_SECONDS:g} s")
        return await inTime(web.reactor, _PROBE_SECONDS, _provoke(fetcher), late), fetcher.peers
    finally:
        await fetcher.close()


async def logOutAt(web: Web, oauth: OAuth) -> bool:
    logins = Logins(web.reactor, oauth._openStore(), web.server)
    problems = []
    async with logins.recordLock():
        try:
            found = await logins.all()
        except LoginFailed as error:
            cause = error.__cause__
            if not isinstance(cause, Unreadable) or isinstance(cause, TooNew):
                raise
            found, problems = [], [f"the record could not be read, since {cause}"]
            await logins.discardRecord()
        else:
            await logins.forget()
    for each in found:
        try:
            await Endpoints(web).revoke(each)
        except LoginFailed as error:
            problems.append(str(error))
    if problems:
        raise NotRevoked(f"the login is forgotten, but its tokens stay valid: {problems[0]}")
    return bool(found)


class NotRevoked(LoginFailed):
    """A login has been forgotten, but its issuer has not revoked its tokens."""


def _webOf(
    url: str, oauth: OAuth, headers: Mapping[str, str] | None, route: Route, reactor: Any
) -> Web:
    requireOAuth(oauth, headers or {})
    return Web(orGlobal(reactor), route, checkedURL(url.strip()), headers or {})


async def _provoke(fetcher: Fetcher) -> Challenge:
    """The challenge to a request with no token. It is empty if the server challenges only calls."""
    response = await fetcher.fetch(b"POST", POST_HEADERS, encode(request(0, "ping", {})))
    fetcher.discard(response)
    if 300 <= response.code < 400:
        raise fetcher.refusal(response, "")
    said = headersOf(response).get("www-authenticate", "")
    return challengeOf(response.code, said) or Challenge()
