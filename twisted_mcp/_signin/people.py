"""Those who have signed in, and whether the provider still stands by them.

Each has one record, so that one change ends all of their logins. These names are the stored format:

    account     what the provider last said of them
    tokens      the provider's, with which to ask again
    asked       when we last asked, and `vouched`, when it last answered
    epoch       a random text, which a browser's session must have too
    logins      by id, as `tokens.py` keeps them
"""

from collections.abc import Callable
from secrets import token_urlsafe
from typing import Any

import attrs
from twisted.logger import Logger

from .._async.complaints import Complaints
from .._async.timers import sleep
from .._toolset.caller import Caller
from .._wire.codec import JSON, quoted
from .._wire.errors import BUSY, ProtocolError
from .policy import Account, Policy, folded
from .provider import Disowned, Provider, ProviderFailed
from .store import Store

_log = Logger("twisted_mcp")

KIND = "people"
# The gateway's records, by the same id. Each has its `owner`, since it outlasts the person's own.
CREDENTIALS = "credentials"
IDLE_SECONDS = 30 * 24 * 3600
ASK_SECONDS = 60
# How long the provider's word holds if it cannot be asked. With a token's life, it is under a day.
TRUST_SECONDS = 23 * 3600
# For the answer to another's question, which may be in another process.
_WAIT_SECONDS, _LOOK_SECONDS = 15, 0.25


class People:
    """The records, by the id of each person's account."""

    def __init__(self, store: Store, provider: Provider, policy: Policy, clock: Any) -> None:
        self._store = store
        self._provider = provider
        self._policy = policy
        self._clock = clock
        self._complaints = Complaints(clock.seconds)

    async def find(self, id: str) -> JSON | None:
        person: JSON | None = await self._store.get(KIND, id)
        return person

    def callerOf(self, person: JSON | None) -> Caller | None:
        return self._policy.callerOf(Account(**person["account"])) if person else None

    async def admit(self, account: Account, tokens: JSON) -> JSON | None:
        """The record of someone who has just signed in, or `None` if they are not allowed."""
        now = self._clock.seconds()
        news = {"account": attrs.asdict(account), "tokens": _kept(tokens)}
        news |= {"asked": now, "vouched": now}
        fresh = {"epoch": token_urlsafe(12), "logins": {}}
        if self._policy.callerOf(account) is None:
            return await self.change(account.id, lambda person: None)
        if not self._provider.canAskAgain(tokens):
            self._complaints.warn(
                "The provider gave no refresh token, so people must sign in each day, and a closed "
                "account works until then. Let our client there use refresh_token and "
                "offline_access."
            )
        person: JSON = await self._store.change(
            KIND, account.id, lambda person: (person or fresh) | news, IDLE_SECONDS
        )
        return person

    async def change(self, id: str, edit: Callable[[JSON], JSON | None]) -> JSON | None:
        """Atomically, if they have a record."""
        person: JSON | None = await self._store.change(
            KIND, id, lambda person: person and edit(person), IDLE_SECONDS
        )
        return person

    async def confirm(self, id: str) -> JSON | None:
        """Their record once the provider has been asked again, or `None` if they must sign in."""
        now, isOurTurn = self._clock.seconds(), False

        def takeTurn(person: JSON) -> JSON:
            # Only one may ask, since a provider's refresh token may work only once.
            nonlocal isOurTurn
            isOurTurn = abs(now - person["asked"]) >= ASK_SECONDS
            return person | {"asked": now} if isOurTurn else person

        if (person := await self.change(id, takeTurn)) is None:
            return None
        if not self._provider.canAskAgain(person["tokens"]):
            return person if now - person["vouched"] < TRUST_SECONDS else None
        if isOurTurn:
            person = await self._ask(id, person["tokens"])
        while person is not None and now - person["vouched"] >= TRUST_SECONDS:
            if isOurTurn or abs(self._clock.seconds() - person["asked"]) > _WAIT_SECONDS:
                raise ProtocolError(BUSY, f"{self._provider.name} has yet to confirm this account")
            # As after a weekend, when all of a host's processes come at once.
            await sleep(self._clock, _LOOK_SECONDS)
            person = await self.find(id)
        return person

    async def _ask(self, id: str, tokens: JSON) -> JSON | None:
        def unlessSignedInSince(news: JSON | None) -> Callable[[JSON], JSON | None]:
            return lambda person: person if person["tokens"] != tokens else news and person | news

        try:
            renewed = await self._provider.renew(tokens)
            # At once, since the old refresh token may be spent, whatever happens next.
            await self.change(id, unlessSignedInSince({"tokens": _kept(renewed)}))
            tokens = _kept(renewed)
            account = await self._provider.accountOf(renewed, None)
            if account.id != id or self._policy.callerOf(account) is None:
                raise Disowned("they are no longer among those who are allowed")
        except Disowned as cause:
            _log.info("The logins of {id} have ended: {cause}", id=quoted(id, 200), cause=cause)
            return await self.change(id, unlessSignedInSince(None))
        except ProviderFailed as cause:
            self._complaints.warn("The provider cannot confirm an account: {cause}", cause=cause)
            return await self.find(id)
        news = {"account": attrs.asdict(account), "vouched": self._clock.seconds()}
        return await self.change(id, unlessSignedInSince(news))


async def signOut(store: Store, name: str) -> tuple[int, int]:
    """End the logins of whoever has that address or id, and delete their upstream credentials.

    Gives the number of logins, and of upstreams.
    """
    name, logins, upstreams = name.strip(), 0, 0
    ids = {name}
    for person in await store.values(KIND):
        account = Account(**person["account"])
        if folded(name) in account.addresses or name == account.id:
            await store.change(KIND, account.id, lambda person: None)
            ids.add(account.id)
            logins += len(person["logins"])
    owners = [each["owner"] for each in await store.values(CREDENTIALS) if "owner" in each]
    for id in ids.union(each["id"] for each in owners if each["name"] == folded(name)):
        if record := await store.get(CREDENTIALS, id):
            await store.change(CREDENTIALS, id, lambda record: None)
            upstreams += len(record.get("upstreams", ()))
    return logins, upstreams


def _kept(tokens: JSON) -> JSON:
    """The one that we will need."""
    name = "refresh_token" if "refresh_token" in tokens else "access_token"
    return {name: tokens[name]}
