"""Who is calling, and the challenges of the specification's resource server."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs
from twisted.internet.defer import Deferred, maybeDeferred

from ..._toolset.caller import Caller, scopeSet
from ..._wire.codec import JSON, encode
from ..._wire.errors import FORBIDDEN, ProtocolError
from ..._wire.messages import present
from ...interfaces import ITokenVerifier
from .visit import Headers, Refusal, Visit

METADATA_PATH = "/.well-known/oauth-protected-resource"
_UNSAFE = re.compile(r'[^\x20-\x7e]|["\\]')


@attrs.frozen
class Bearer:
    """Authentication by bearer tokens, as an OAuth resource server.

    `resource` is this endpoint's public URL; by default it is read from each request. `issuers`
    are where clients get tokens, and `scopes` are those that every request needs.
    """

    verifier: ITokenVerifier
    resource: str | None = attrs.field(default=None, kw_only=True)
    issuers: Sequence[str] = attrs.field(default=(), kw_only=True)
    scopes: frozenset[str] = attrs.field(default=frozenset(), converter=scopeSet, kw_only=True)


Authenticate = Bearer | Callable[[Any], Any]


class Guard:
    def __init__(self, authenticate: Authenticate | None) -> None:
        self.isOpen = authenticate is None
        self._authenticate = authenticate
        self._bearer = authenticate if isinstance(authenticate, Bearer) else None
        # In a Site that is not ours, the only paths that we have are below the endpoint's.
        self.ownsSite = False

    async def identify(self, visit: Visit) -> Caller:
        """Raises `Refusal`."""
        if callable(self._authenticate):
            caller = await maybeDeferred(self._authenticate, visit.request)
            if caller is None:
                raise Refusal(401, "authentication is needed", {b"WWW-Authenticate": b"Bearer"})
            return _checked(caller)
        assert self._bearer is not None
        scheme, _, token = (visit.header(b"Authorization") or "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            reason = "send a token in the header Authorization: Bearer"
            raise Refusal(401, reason, self._challenge(visit, None, self._bearer.scopes))
        verified: Deferred[Any] = maybeDeferred(self._bearer.verifier.verify, token.strip())
        caller = await verified
        if caller is None:
            challenge = self._challenge(visit, "invalid_token", self._bearer.scopes)
            raise Refusal(401, "the token is not valid here, or has expired", challenge)
        if not self._bearer.scopes <= _checked(caller).scopes:
            scopes = sorted(self._bearer.scopes)
            error = ProtocolError(FORBIDDEN, f"this server needs the scopes: {' '.join(scopes)}")
            raise Refusal(
                403, error, self._challenge(visit, "insufficient_scope", self._bearer.scopes)
            )
        return _checked(caller)

    def insufficient(self, visit: Visit, error: JSON) -> Headers:
        """The challenge that goes with a refusal for want of scopes."""
        if self._bearer is None:
            return {}
        data = error.get("data")
        needed = scopeSet(data.get("scopes", ())) if isinstance(data, dict) else frozenset()
        return self._challenge(visit, "insufficient_scope", self._bearer.scopes | needed)

    def metadata(self, visit: Visit) -> bytes:
        if self._bearer is None:
            raise Refusal(404, "this server takes no bearer tokens")
        return encode(
            present(
                resource=self._resource(visit),
                authorization_servers=list(self._bearer.issuers) or None,
                scopes_supported=sorted(self._bearer.scopes) or None,
                bearer_methods_supported=["header"],
            )
        )

    def _resource(self, visit: Visit) -> str:
        if self._bearer is not None and self._bearer.resource is not None:
            return self._bearer.resource
        origin, path = visit.location()
        return origin + (path.replace(METADATA_PATH, "").rstrip("/") or "/mcp" * self.ownsSite)

    def _challenge(self, visit: Visit, error: str | None, scopes: frozenset[str]) -> Headers:
        resource = self._resource(visit).rstrip("/")
        scheme, _, rest = resource.partition("://")
        host, slash, path = rest.partition("/")
        standard = f"{scheme}://{host}{METADATA_PATH}{slash}{path}"
        parameters = present(
            error=error,
            scope=" ".join(sorted(scopes)) or None,
            resource_metadata=standard if self.ownsSite else resource + METADATA_PATH,
        )
        safe = {name: _UNSAFE.sub("", value) for name, value in parameters.items()}
        text = ", ".join(f'{name}="{value}"' for name, value in safe.items())
        return {b"WWW-Authenticate": f"Bearer {text}".encode()}


def _checked(caller: object) -> Caller:
    if not isinstance(caller, Caller):
        raise TypeError(f"authentication must give a Caller or None, not a {type(caller).__name__}")
    return caller
