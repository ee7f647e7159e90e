"""Between the scopes that tools name, and those that clients ask for and tokens carry."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import attrs

from .._toolset.caller import Caller

# OpenID Connect's own, which belong to no resource and so never have its prefix.
_UNPREFIXED = frozenset({"openid", "profile", "email", "address", "phone"})


class ScopeRules:
    """Applies an issuer's `prefix`, and the narrower scopes that a broad one `implies`."""

    def __init__(self, prefix: str, implies: Mapping[str, frozenset[str]]) -> None:
        self._prefix = prefix
        self._implies = implies
        self.changeNothing = not prefix and not implies
        # Most tokens have one of a few sets of scopes.
        self._widened = lru_cache(maxsize=256)(self._widen)

    def widened(self, caller: Caller) -> Caller:
        """The caller with all that its scopes amount to, so that nothing else need know of this."""
        scopes = self._widened(caller.scopes)
        return caller if scopes == caller.scopes else attrs.evolve(caller, scopes=scopes)

    def toAskFor(self, scopes: Iterable[str]) -> list[str]:
        """As a client must name them to the issuer."""
        # The specification leaves asking for a refresh token to the client.
        return sorted({self._prefixed(each) for each in scopes if each != "offline_access"})

    def _prefixed(self, scope: str) -> str:
        return scope if scope in _UNPREFIXED else self._prefix + scope.removeprefix(self._prefix)

    def _widen(self, given: frozenset[str]) -> frozenset[str]:
        # Some issuers leave the prefix in a token, and some take it off.
        waiting = [*given, *(each.removeprefix(self._prefix) for each in given)]
        held: set[str] = set()
        while waiting:
            if (scope := waiting.pop()) not in held:
                held.add(scope)
                waiting += self._implies.get(scope, ())
        return frozenset(held)
