"""Getting a token for one server, by the least troublesome way that will do.

That is: one that another client has stored meanwhile, a refresh or a machine's grant, and only
then a person with a browser. Each decision is made under a lock, on what is in the store then.
"""

import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred

from ..._async.cancellation import inTime
from ..._async.once import Once
from ..errors import LoginFailed, LoginRequired
from ..waiting import Stopwatch
from . import clients, grants, planning
from .addresses import canonical, reachOfServer
from .authorization import Authorization, endpointOf
from .browser import Callback
from .challenges import Challenge, scopesIn
from .discovery import discover
from .endpoints import Endpoints, Refused
from .metadata import NoIssuer
from .options import OAuth
from .records import OFFLINE, Login, OAuthClient, Reach
from .refreshing import Refresh
from .stores import Logins, latest
from .web import Web

# Whether a stored login makes getting a new one needless.
Test = Callable[[Login], bool]


class Flow:
    """Gets the logins of `web.server`, and keeps them in the user's store.

    `peers` are the addresses at which the server has been reached. The time spent waiting for a
    person is put on the stopwatch `waiting`.
    """

    def __init__(self, oauth: OAuth, web: Web, peers: set[str], waiting: Stopwatch) -> None:
        self._oauth = oauth
        self._web = web
        self._peers = peers
        self._waiting = waiting
        self._reactor = web.reactor
        self._server = canonical(web.server)
        self._logins = Logins(web.reactor, oauth._openStore(), web.server)
        self._endpoints = Endpoints(web)
        # The last one, which may still be under way. It holds the lock, so there is no other.
        self._refresh: Refresh | None = None

    async def stored(self) -> Login | None:
        """The latest login that has tokens, and was asked for with all the user's scopes."""
        for login in await self._logins.all():
            if login.tokens is not None and planning.suits(self._oauth, login):
                if self._oauth.clientId is not None:
                    self._oauth._bind(login.issuer.name)
                if set(self._oauth.scopes) <= set(login.scopes):
                    return login
        return None

    async def renew(self, login: Login) -> Login | None:
        """A successor to a login that is about to expire, if one can be had with no person."""
        willDo, seen = self._replaces(login), await self._find(login)
        if seen is None:
            return None
        async with self._logins.recordLock(lambda: willDo(latest(seen))) as isHeld:
            if not isHeld:
                return latest(seen)
            stored = await self._find(login)
            if stored is None or willDo(stored):
                return stored
            return await self._unattended(stored, stored)

    async def answer(self, challenge: Challenge, refused: Login | None, mayAsk: bool) -> Login:
        """A login to try in place of the one that was `refused` with `challenge`.

        It is that same one if the server wants a scope, and there is no other to ask for.
        """
        plan = await self.plan(challenge)
        lacking = challenge.scopes if challenge.lacksScopes else ()
        if challenge.lacksScopes and not lacking:
            lacking = plan.scopes
            if refused is not None and set(lacking) <= set(refused.scopes):
                return refused
        needed = scopesIn([*self._oauth.scopes, *lacking])
        willDo = self._replaces(refused, needed)
        # Looked for first, so that a client with no login writes nothing, not even a lock.
        seen = await self._find(plan)
        if plan.grant != grants.CODE or seen is not None:
            async with self._logins.recordLock(lambda: willDo(latest(seen or plan))) as isHeld:
                if not isHeld:
                    return latest(seen or plan)
                stored = await self._find(plan)
                if stored is not None and willDo(stored):
                    return stored
                # A refresh can add neither a scope nor a key.
                hasAll = (
                    stored
                    and not challenge.lacksScopes
                    and set(needed) <= set(stored.scopes)
                    and (stored.dpopKey or not plan.dpopKey)
                )
                if found := await self._unattended(plan, stored if hasAll else None):
                    return found
        if mayAsk and self._oauth.browser is not None:
            return await self._ask(plan, willDo)
        if plan.issuer.isGuessed and plan.client is None:
            raise NoIssuer(self._server)
        if refused is not None:
            # A 401 can name a further scope too, and a new login without it would not help.
            further = [each for each in challenge.scopes if each not in refused.scopes]
            needed = scopesIn([*needed, *further])
        lack = f"a login with the scopes {' '.join(needed)}" if needed else "a login"
        if refused is not None and refused.tokens is not None:
            withheld = set(lacking).intersection(refused.scopes).difference(refused.tokens.scopes)
            if withheld:
                lack += f"; its issuer withheld {' '.join(sorted(withheld))}, so get that granted"
        raise LoginRequired(f"{self._server} needs {lack}", needed)

    async def logIn(self, challenge: Challenge) -> Login:
        """A new login, even if there is one, unless another client finishes one first."""
        plan = await self.plan(challenge)
        if plan.grant != grants.CODE:
            async with self._logins.recordLock():
                return await self._keep(self._endpoints.redeemGrant(plan, self._oauth.grant))
        if self._oauth.browser is None:
            raise ValueError("logging in takes a browser or a grant")
        return await self._ask(plan, self._replaces(await self._find(plan), plan.scopes))

    async def begin(self, login: Login, redirectURL: str) -> Authorization:
        """The visit that a person must make for a login from `plan`."""
        await self._web.within(login.reach).requireOpenable(endpointOf(login))
        client = await self._clientFor(login, redirectURL)
        return Authorization(attrs.evolve(login, client=client), client.id, redirectURL)

    async def finish(self, visit: Authorization, address: str) -> Login:
        """Redeem and store the answer that has come to `address`, in this process or another."""
        form = visit.tokenRequest(address)
        async with self._logins.recordLock():
            return await self._keep(self._endpoints.redeem(visit.login, form))

    async def close(self) -> None:
        """Wait for a refresh that is under way, though nobody wants its token any more."""
        if self._refresh is not None:
            await self._refresh.beforeClose()

    async def plan(self, challenge: Challenge) -> Login:
        """The login to get for this challenge, with no tokens yet."""
        stored = await self._logins.all()
        # The user's leave is remembered with the login that it was given for.
        if self._oauth.allowPrivate or any(each.reach is Reach.ANYWHERE for each in stored):
            reach = Reach.ANYWHERE
        else:
            reach = reachOfServer(self._web.server, self._peers)
        web = self._web.within(reach)
        resource, issuer = await discover(web, self._oauth, challenge.metadataURL, stored)
        # Now, so that nobody logs in for a token that could not be sent.
        self._web.route.requireEncrypted(self._web.server, ["the token of a login"])
        return planning.plan(self._oauth, challenge, resource, issuer, reach, stored)

    async def _find(self, like: Login) -> Login | None:
        stored = await self._logins.find(like)
        return stored if stored is not None and planning.suits(self._oauth, stored) else None

    def _replaces(self, old: Login | None, scopes: tuple[str, ...] = ()) -> Test:
        """A test for a login that has a fresh token, not that of `old`, asked with `scopes`."""
        spent = old.tokens.access if old and old.tokens else None

        def test(login: Login) -> bool:
            return (
                login.tokens is not None
                and login.tokens.access != spent
                and not login.tokens.isDue(self._reactor.seconds())
                and set(scopes) <= set(login.scopes)
            )

        return test

    async def _unattended(self, plan: Login, stored: Login | None) -> Login | None:
        """Redeem a machine's grant, or the refresh token of `stored`. The record is locked."""
        if plan.grant != grants.CODE:
            login = attrs.evolve(plan, client=planning.updated(self._oauth, plan.client))
            return await self._keep(self._endpoints.redeemGrant(login, self._oauth.grant))
        if stored is None or stored.tokens is None or stored.tokens.refresh is None:
            return None
        # The tokens are those of the stored client, whichever a new login would use.
        client = planning.updated(self._oauth, stored.client)
        login = attrs.evolve(stored, issuer=plan.issuer, reach=plan.reach, client=client)
        freeRoom = await self._logins.makeRoom()
        self._refresh = Refresh(self._reactor, self._logins, stored)
        try:
            return await self._refresh.run(self._endpoints, login, freeRoom)
        except Refused as refusal:
            isOfClient = refusal.error == "invalid_client" or (
                client != stored.client and refusal.error != "invalid_grant"
            )
            if isOfClient and client is not None and not client.isDynamic:
                # A browser would not help, and with the right secret the tokens are still good.
                raise
            if isOfClient:
                login = _unproven(login)
            await self._logins.keep(attrs.evolve(login, tokens=None))
            return None

    async def _keep(self, redeeming: Coroutine[Any, Any, Login]) -> Login:
        """Store what a token request brings, even if we are cancelled meanwhile.

        The issuer may have ended an earlier login in its favour.
        """

        async def work() -> Login:
            return await self._logins.keep(await redeeming)

        kept: Once[Login] = Once()
        Deferred.fromCoroutine(work()).addBoth(kept.fire)
        try:
            return await kept.wait()
        except CancelledError:
            with suppress(Exception):
                await kept.wait()
            raise

    async def _ask(self, plan: Login, willDo: Test) -> Login:
        """Have a person log in, unless they do so for another client while we wait our turn."""

        async def inTurn() -> Login:
            async with self._logins.browserLock(self._oauth.timeout):
                stored = await self._find(plan)
                if stored is not None and willDo(stored):
                    return stored
                login = _merged(plan, stored)
                try:
                    return await self._authorize(login)
                except LoginFailed as error:
                    if (modest := withoutOffline(login, error)) is None:
                        raise
                return await self._authorize(modest)

        return await self._waiting.time(Deferred.fromCoroutine(inTurn()))

    async def _authorize(self, login: Login) -> Login:
        oauth = self._oauth
        assert oauth.browser is not None
        earlier = login.client.redirectURL if login.client else None
        callback = Callback(self._reactor, login.redirectURL, earlier)
        try:
            visit = await self.begin(login, callback.url)
            visiting = callback.visit(oauth.browser, visit.url(), visit.isAnsweredBy)
            late = f"the login was not finished in the browser within {oauth.timeout:g} s"
            address = await inTime(self._reactor, oauth.timeout, visiting, LoginFailed(late))
        finally:
            await callback.close()
        return await self.finish(visit, address)

    async def _clientFor(self, login: Login, redirectURL: str) -> OAuthClient:
        scopes, client = login.scopesToAsk, login.client
        if client is None or not clients.canAuthorize(
            client, redirectURL, scopes, self._reactor.seconds()
        ):
            name = self._oauth.clientName
            request = clients.registration(login.issuer, name, redirectURL, scopes)
            return await self._endpoints.register(login, request)
        if client.isDynamic:
            # If the issuer has forgotten it, only the browser is told. So it is not to be used
            # again unless this login ends well, and stores it afresh.
            async with self._logins.recordLock():
                if (stored := await self._find(login)) is not None:
                    await self._logins.keep(_unproven(stored))
        return client


def withoutOffline(login: Login, error: LoginFailed) -> Login | None:
    """A login to try next, if this one may have failed for the scope that we added to it.

    An issuer that lists that scope may still keep it from some clients and people.
    """
    if login.scopesToAsk == login.scopes or not re.search("invalid_scope|[Oo]ffline", str(error)):
        return None
    scopes = tuple(each for each in login.issuer.scopes if each != OFFLINE)
    return attrs.evolve(login, issuer=attrs.evolve(login.issuer, scopes=scopes))


def _merged(plan: Login, stored: Login | None) -> Login:
    """`plan`, with what has been stored since it was made: more scopes, or a lost registration."""
    if stored is None:
        return plan
    isOurChoice = plan.client is not None and not plan.client.isDynamic
    return attrs.evolve(
        plan,
        scopes=scopesIn([*stored.scopes, *plan.scopes]),
        client=plan.client if isOurChoice else stored.client,
    )


def _unproven(login: Login) -> Login:
    """`login`, with its dynamic registration good for its tokens but for no new authorization."""
    client = login.client and attrs.evolve(login.client, redirectURL=None)
    return attrs.evolve(login, client=client)
