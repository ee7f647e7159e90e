"""A login, which is one person's consent to one host, and its code and tokens.

Each of those is sealed for its kind and for this resource, and names a login in the person's
record, without which it is worthless. These names are the stored format of a login:

    client      a digest of the host's id
    scopes      the most that it may have
    used        when it last got tokens
    next        the serial number of its next refresh token; 0 until its code is redeemed
    live        by serial number, when each refresh token was first used, or null
"""

from collections.abc import Callable, Mapping
from hmac import compare_digest
from secrets import token_urlsafe
from typing import Any

import attrs
from twisted.internet.defer import Deferred
from twisted.logger import Logger

from .._async.complaints import Complaints
from .._async.once import Once
from .._client.oauth.addresses import canonical, isWebURL
from .._server.limits.fairtable import FairTable
from .._toolset.caller import Caller
from .._wire.codec import JSON, quoted
from .layout import Refusal
from .people import IDLE_SECONDS, People
from .provider import challengeOf
from .settings import SignIn
from .store import Store

_log = Logger("twisted_mcp")

CODE_SECONDS = 300
ACCESS_SECONDS = 3300
# A host's processes share a refresh token, and each may use it before it hears of the next.
GRACE_SECONDS = 120
MAX_LOGINS = 100
MAX_LIVE = 128
_MAX_ENDED = 10_000


@attrs.frozen
class Asked:
    """An authorization request that has been checked. `client` is a digest of the host's id."""

    client: str
    redirect: str
    state: str | None
    challenge: str
    scopes: list[str]


class Tokens:
    """The token endpoint, revocation, and the verifier. The first two raise `Refusal`."""

    def __init__(self, store: Store, people: People, settings: SignIn, clock: Any) -> None:
        self._store = store
        self._people = people
        self._resource = canonical(settings.resource)
        self._provider = settings.provider.rstrip("/")
        self._common = settings.scopes
        self._clock = clock
        # So that an open stream, which cannot wait for the store, hears at its next look.
        self._ended: FairTable[str, None] = FairTable(_MAX_ENDED)
        self._verifying: dict[str, Once[Caller | None]] = {}
        self._complaints = Complaints(clock.seconds)

    def checkResource(self, request: Mapping[str, str]) -> None:
        named = request.get("resource", self._resource)
        if not isWebURL(named) or canonical(named) != self._resource:
            raise Refusal("invalid_target", f"the only resource here is {self._resource}")

    async def begin(self, id: str, asked: Asked) -> str:
        """Add a login to a person, and give its code."""
        name, now = token_urlsafe(12), self._clock.seconds()
        new = {"client": asked.client, "scopes": asked.scopes, "used": now, "next": 0, "live": {}}

        def add(person: JSON) -> JSON:
            # Those whose code was never redeemed go first.
            ranked = sorted(person["logins"].items(), key=lambda it: _rank(it[1], now))
            return person | {"logins": dict(ranked[1 - MAX_LOGINS :]) | {name: new}}

        await self._people.change(id, add)
        return self._seal("code", [id, name, asked.challenge, asked.redirect], CODE_SECONDS)

    async def grant(self, client: str, form: Mapping[str, str]) -> JSON:
        self.checkResource(form)
        if form.get("grant_type") == "authorization_code":
            return await self._redeem(client, form)
        if form.get("grant_type") == "refresh_token":
            return await self._refresh(client, form)
        error = "unsupported_grant_type" if "grant_type" in form else "invalid_request"
        raise Refusal(error, "grant_type must be authorization_code or refresh_token")

    async def revoke(self, client: str, form: Mapping[str, str]) -> None:
        """RFC 7009. Either token ends the whole login."""
        token = _required(form, "token")
        if found := self._unseal("refresh", token) or self._unseal("access", token):
            await self._change(found[0], found[1], client, lambda login: None)

    def verify(self, token: str) -> Deferred[Caller | None] | None:
        if token in self._ended:
            return None
        # An open stream asks at each event, so those who ask together share one read.
        if (answer := self._verifying.get(token)) is None:
            answer = self._verifying[token] = Once()
            verifying = Deferred.fromCoroutine(self._verify(token))
            verifying.addBoth(lambda outcome: self._verifying.pop(token).fire(outcome))
        return answer.wait()

    async def _verify(self, token: str) -> Caller | None:
        await self._store.ready()
        if (found := self._unseal("access", token)) is None:
            self._complaints.warn(
                "A token was refused, as it has expired, or is not from our logins for {resource}",
                resource=self._resource,
            )
            return None
        id, name, scopes, expires = found
        person = await self._people.find(id)
        if not (person and name in person["logins"] and (caller := self._people.callerOf(person))):
            self._ended.note(id, token, None)
            self._complaints.warn(
                "A token was refused, as {id} has been signed out or is no longer allowed",
                id=quoted(id, 200),
            )
            return None
        return attrs.evolve(caller, scopes=caller.scopes.intersection(scopes), expires=expires)

    async def _redeem(self, client: str, form: Mapping[str, str]) -> JSON:
        id, name, challenge, redirect = self._presented("code", _required(form, "code"))
        verifier = form.get("code_verifier")
        if not verifier or not compare_digest(challengeOf(verifier), challenge):
            raise Refusal("invalid_grant", "code_verifier does not fit the code_challenge")
        if form.get("redirect_uri", redirect) != redirect:
            raise Refusal("invalid_grant", "redirect_uri is not the one that the code was sent to")
        # A code that comes twice has been stolen, and we cannot tell which of the two is the thief.
        return await self._issue(id, name, client, "", lambda it: None if it["next"] else it)

    async def _refresh(self, client: str, form: Mapping[str, str]) -> JSON:
        id, name, serial = self._presented("refresh", _required(form, "refresh_token"))
        now = self._clock.seconds()

        def spend(login: JSON) -> JSON | None:
            live = {
                number: used
                for number, used in login["live"].items()
                if used is None or now - used <= GRACE_SECONDS
            }
            if str(serial) in live:
                return login | {"live": live | {str(serial): live[str(serial)] or now}}
            # Also if it was only dropped for want of room, or a thief would hide behind a burst.
            _log.warn("A login of {id} has ended: its refresh token was reused", id=quoted(id, 200))
            return None

        if await self._people.confirm(id) is None:
            raise _ended()
        return await self._issue(id, name, client, form.get("scope", ""), spend)

    async def _issue(
        self, id: str, name: str, client: str, scope: str, spend: Callable[[JSON], JSON | None]
    ) -> JSON:
        now = self._clock.seconds()

        def advance(old: JSON) -> JSON | None:
            if (login := spend(old)) is None:
                return None
            live = [*login["live"].items(), (str(login["next"]), None)]
            if len(live) > MAX_LIVE:
                # Not the one that is being repeated, whose other users have yet to come.
                live.remove(next((it for it in live[:-1] if it[1] is None), live[0]))
            return login | {"live": dict(live), "next": login["next"] + 1, "used": now}

        person = await self._change(id, name, client, advance)
        login, caller = person and person["logins"].get(name), self._people.callerOf(person)
        if not login or caller is None:
            raise _ended()
        # A host may ask for fewer than it has, and some name others of their own.
        held = set(login["scopes"])
        scopes = sorted((held.intersection(scope.split()) or held) | self._common)
        access = [id, name, scopes, int(now + ACCESS_SECONDS)]
        return {
            "access_token": self._seal("access", access, ACCESS_SECONDS),
            "token_type": "Bearer",
            "expires_in": ACCESS_SECONDS,
            "refresh_token": self._seal("refresh", [id, name, login["next"] - 1], IDLE_SECONDS),
            "scope": " ".join(sorted(caller.scopes.intersection(scopes))),
        }

    async def _change(
        self, id: str, name: str, client: str, edit: Callable[[JSON], JSON | None]
    ) -> JSON | None:
        """Replace a login, or end it, if it exists. Gives the person."""

        def change(person: JSON) -> JSON:
            if (login := person["logins"].pop(name, None)) is not None:
                if login["client"] != self._store.digest(client):
                    raise Refusal("invalid_grant", "it was issued to another client")
                if (login := edit(login)) is not None:
                    person["logins"][name] = login
            return person

        return await self._people.change(id, change)

    def _presented(self, kind: str, token: str) -> Any:
        if (found := self._unseal(kind, token)) is None:
            raise Refusal("invalid_grant", "it has expired, or was not issued here; sign in again")
        return found

    def _seal(self, kind: str, value: list[Any], seconds: float) -> str:
        return self._store.seal(value, [kind, self._resource, self._provider], seconds)

    def _unseal(self, kind: str, token: str) -> Any:
        return self._store.unseal(token, [kind, self._resource, self._provider])


def _rank(login: JSON, now: float) -> tuple[bool, float]:
    return bool(login["next"]) or now - login["used"] < CODE_SECONDS, login["used"]


def _required(form: Mapping[str, str], name: str) -> str:
    if name not in form:
        raise Refusal("invalid_request", f"{name} is missing")
    return form[name]


def _ended() -> Refusal:
    return Refusal("invalid_grant", "the login has ended; sign in again")
