"""Opening one caller's instance with that caller's credentials."""

from contextlib import suppress
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from ..._async.recent import Recent
from ..._client.client import Client
from ..._client.concealing import concealed, spellingsOf
from ..._client.errors import HTTPFailure, LoginRequired
from ..._client.oauth import records
from ..._client.settings import Relay
from ..._toolset.caller import Caller
from ..connections.connector import Down
from ..connections.source import Source
from .needs import Needs, withSecrets
from .vault import LoginStore, Vault

# A shorter one may be a user's name.
_SHORTEST_SECRET = 8
_MAX_TOKENS = 16


class Refused(Exception):
    """An upstream has not run a call, for want of other credentials or of these `scopes`."""

    def __init__(self, scopes: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.scopes = scopes


class OwnOpener:
    """The `Opener` of one instance. It reads the credentials anew each time."""

    def __init__(self, vault: Vault, caller: Caller, needs: Needs) -> None:
        self._vault = vault
        self._caller = caller
        self._needs = needs
        self._keys: set[str] = set()
        self._tokens: Recent[frozenset[str], None] = Recent(_MAX_TOKENS)
        # That of the credentials with which it was last opened, and whether those were refused.
        self.version: str | None = None
        self.refusal: Refused | None = None

    def open(self, source: Source, reactor: Any, relay: Relay) -> Deferred[Client]:
        return Deferred.fromCoroutine(self._open(source, reactor, relay))

    def refusalIn(self, error: BaseException) -> Refused | None:
        if isinstance(error, Down):
            return self.refusal
        if isinstance(error, LoginRequired):
            return Refused(error.scopes)
        # Many answer a wrong key with 403. To a login it says that the account may not do this.
        statuses = (401, 403) if self._needs.secrets else (401,)
        return Refused() if isinstance(error, HTTPFailure) and error.status in statuses else None

    async def _open(self, source: Source, reactor: Any, relay: Relay) -> Client:
        needs, self.refusal = self._needs, None
        try:
            saved = await self._vault.get(self._caller, needs)
            self.version = saved.get("version", "")
            if not needs.areMetBy(saved):
                raise LoginRequired("its caller has not connected to it")
            secrets = {name: saved["secrets"][name] for name in needs.secrets}
            for each in secrets.values():
                self._keys |= spellingsOf(each, _SHORTEST_SECRET)
            source = withSecrets(source, secrets)
            options = {**source.options, "conceal": self._conceal}
            if needs.url:
                # Even with none, so that the operator's own login is never sent for a caller.
                store = LoginStore(
                    self._vault, self._caller, needs, self._noteTokens, onlyRenews=True
                )
                options["oauth"] = needs.login and attrs.evolve(needs.login, store=store)
            return await attrs.evolve(source, options=options).open(reactor, relay)
        except Exception as error:
            self.refusal = self.refusalIn(error)
            raise

    def _noteTokens(self, text: str) -> None:
        with suppress(records.Unreadable):
            for login in records.load(self._needs.destination, text):
                for each in login.secrets():
                    self._tokens.note(spellingsOf(each, _SHORTEST_SECRET), None)

    def _conceal(self, value: Any) -> Any:
        """JSON or text, with the credentials taken out. It is changed in place."""
        secrets = self._keys.union(*self._tokens)
        # With no recursion, since a message may be nested deeply.
        waiting = [whole := [value]]
        while waiting:
            holder: Any = waiting.pop()
            for place in list(holder) if type(holder) is dict else range(len(holder)):
                if type(member := holder[place]) is str:
                    holder[place] = concealed(member, secrets)
                elif type(member) in (dict, list):
                    waiting.append(member)
                if type(place) is str and any(each in place for each in secrets):
                    holder[concealed(place, secrets)] = holder.pop(place)
        return whole[0]
