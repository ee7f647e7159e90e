"""A browser's trip to the provider and back, and the session that it then has."""

from secrets import token_urlsafe
from typing import Any

from .._async.complaints import Complaints
from .._toolset.caller import Caller
from .._wire.codec import quoted
from .incoming import Incoming
from .layout import Problem, Reply, redirect
from .people import People
from .policy import Account
from .provider import Provider, ProviderFailed
from .store import Store

TRIP_SECONDS = 600
SESSION_SECONDS = 8 * 3600


class Trips:
    """The `state` of a trip is sealed for the browser that set out, so no other can finish it."""

    def __init__(self, store: Store, provider: Provider, people: People, where: str) -> None:
        """A session holds only `where` it was made: at this resource, by this provider."""
        self._store = store
        self._provider = provider
        self._people = people
        self._where = where
        self._complaints = Complaints()

    async def begin(self, request: Incoming, purpose: Any) -> Reply:
        """Send the browser to the provider. `purpose` is JSON, and comes back with it."""
        nonce = token_urlsafe(16)
        state = self._store.seal([nonce, purpose], ["trip", request.browser], TRIP_SECONDS)
        return redirect(await self._provider.signInURL(state, nonce, self._verifier(nonce)))

    async def resume(self, request: Incoming) -> tuple[str, Any]:
        """The nonce and the purpose of the trip from which a browser is back."""
        found = self._store.unseal(request.query.get("state", ""), ["trip", request.browser])
        # Before the provider sees a code again, at which it may revoke what it gave for it.
        if found is None or await self._store.get("trips", found[0]):
            raise _spent()
        await self._provider.checkIssuer(request.query)
        return found[0], found[1]

    async def finish(self, request: Incoming, nonce: str, wayBack: str = "") -> Caller:
        """Sign the browser in. Whoever is not allowed is shown a page, with `wayBack` on it."""
        if "code" not in request.query:
            said = [request.query.get(each, "") for each in ("error", "error_description")]
            raise ProviderFailed(f"it sent no code, but {quoted(': '.join(said), 300)}")
        tokens = await self._provider.redeem(request.query["code"], self._verifier(nonce))
        account = await self._provider.accountOf(tokens, nonce)
        person = await self._people.admit(account, tokens)
        if person is None or (caller := self._people.callerOf(person)) is None:
            raise self._notAllowed(account, wayBack)
        await self._store.change("trips", nonce, _once, TRIP_SECONDS)
        session = [account.id, person["epoch"]]
        request.setCookie(
            "session", self._store.seal(session, self._binding(request), SESSION_SECONDS)
        )
        return caller

    async def signedIn(self, request: Incoming) -> Caller | None:
        session = self._store.unseal(request.cookie("session"), self._binding(request))
        person = session and await self._people.confirm(session[0])
        return self._people.callerOf(person) if person and person["epoch"] == session[1] else None

    def _binding(self, request: Incoming) -> list[str]:
        return ["session", request.browser, self._where]

    def _verifier(self, nonce: str) -> str:
        return self._store.digest("verifier", nonce)

    def _notAllowed(self, account: Account, wayBack: str) -> Problem:
        provider = self._provider.name
        vouched = "no address; an OpenID issuer must send email, and email_verified as true"
        cause = f"{provider} does not vouch for any email address of your account."
        if account.addresses:
            cause = f"You are signed in at {provider} as {account.addresses[0]}."
            vouched = f"the addresses {quoted(' '.join(account.addresses), 300)}"
        self._complaints.warn(
            "{id} may not sign in; the provider vouches for {vouched}",
            id=quoted(account.id, 200),
            vouched=vouched,
        )
        return Problem(
            "This account is not allowed here",
            cause,
            f"Ask whoever runs this server for access, or change accounts at {provider} "
            "and start again.",
            *filter(None, [wayBack]),
            status=403,
        )


def _once(isUsed: bool | None) -> bool:
    if isUsed:
        raise _spent()
    return True


def _spent() -> Problem:
    return Problem(
        "This sign-in cannot be finished",
        "It is over already, is more than ten minutes old, or was begun in another browser.",
        "Start again from your app, in a browser that accepts cookies.",
    )
