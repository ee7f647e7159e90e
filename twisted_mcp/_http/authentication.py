"""Who is calling, and the challenges of the specification's resource server."""

import re
from collections.abc import Callable, Iterable, Mapping
from inspect import iscoroutine
from typing import Any
from urllib.parse import SplitResult, urlsplit

import attrs
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.complaints import Complaints
from .._async.eager import eagerly
from .._toolset.caller import Caller, IVerifiesCheaply, listed, presenter, scopeSet
from .._wire.codec import JSON, encode, quoted
from .._wire.errors import FORBIDDEN, ProtocolError
from .._wire.messages import present
from ..interfaces import TokenVerifierLike
from .forwarding import publicOrigin, strippedPrefix
from .request import Headers, HTTPError, HTTPRequest
from .scopes import ScopeRules

METADATA_PATH = "/.well-known/oauth-protected-resource"
_UNSAFE = re.compile(r'[^\x20-\x7e]|["\\]')


def implications(given: Mapping[str, Iterable[str]]) -> Mapping[str, frozenset[str]]:
    if not isinstance(given, Mapping):
        raise TypeError('scopeImplies must be a mapping, as in {"admin": ["read", "write"]}')
    return {broad: scopeSet(narrow) for broad, narrow in given.items()}


@attrs.frozen
class Bearer:
    """Authentication by bearer tokens, as an OAuth resource server.

    `resource` is this endpoint's public URL; by default it is read from each request. `issuers`
    are where clients get tokens, and `scopes` are those that every request needs.

    `scopePrefix` is what the issuer wants before the name of a scope, such as `api://shop/`.
    `scopeImplies` maps a scope to the narrower ones that come with it.
    """

    verifier: TokenVerifierLike
    resource: str | None = attrs.field(default=None, kw_only=True)
    issuers: tuple[str, ...] = attrs.field(default=(), converter=listed, kw_only=True)
    scopes: frozenset[str] = attrs.field(default=frozenset(), converter=scopeSet, kw_only=True)
    scopePrefix: str = attrs.field(default="", kw_only=True)
    scopeImplies: Mapping[str, frozenset[str]] = attrs.field(
        factory=dict, converter=implications, kw_only=True, hash=False
    )
    # Kept here, since a Klein route may make an `Authenticator` for each request.
    _complaints: Complaints = attrs.field(factory=Complaints, init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not hasattr(self.verifier, "verify"):
            raise TypeError("Bearer needs a verifier, such as TokenFile(path) or JWT(...)")
        if self.resource is not None and not re.match("https?://[^/]", self.resource):
            raise ValueError("resource must be a URL, such as https://mcp.example.com/mcp")
        # RFC 8707 forbids one, so no issuer would give a token for it.
        if self.resource is not None and "#" in self.resource:
            raise ValueError("resource must be a URL with no #fragment")
        if " " in self.scopePrefix or _UNSAFE.search(self.scopePrefix):
            raise ValueError("a scope's prefix is like api://shop/, with no spaces or quotes")


Authenticate = Bearer | Callable[[Any], Any]


def publicURLOf(authenticate: Authenticate | None) -> SplitResult | None:
    resource = authenticate.resource if isinstance(authenticate, Bearer) else None
    return urlsplit(resource) if resource else None


def _tokenOf(request: HTTPRequest) -> str:
    scheme, _, token = (request.header("authorization") or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Authenticator:
    """Finds the caller of a request, by a `Bearer` or a function, and words the refusals.

    `scopesInUse` gives those that the server's tools, resources and prompts need just now.
    """

    def __init__(
        self,
        authenticate: Authenticate | None,
        answersTo: Callable[[str], bool],
        scopesInUse: Callable[[], frozenset[str]],
        follow: Callable[[Any], Any],
    ) -> None:
        """`follow` makes a Deferred of what has to run on an event loop."""
        if not (authenticate is None or callable(authenticate) or isinstance(authenticate, Bearer)):
            raise TypeError("authenticate must be Bearer(verifier), or a function of the request")
        self.isOpen = authenticate is None
        # A function may check a signature over it.
        self.readsBody = callable(authenticate)
        self._authenticate = authenticate
        self._bearer = bearer = authenticate if isinstance(authenticate, Bearer) else None
        self._answersTo = answersTo
        self._scopesInUse = scopesInUse
        self._follow = follow
        prefix, implies = (bearer.scopePrefix, bearer.scopeImplies) if bearer else ("", {})
        self._rules = ScopeRules(prefix, implies)
        self._baseScopes = frozenset(
            each.removeprefix(prefix) for each in (bearer.scopes if bearer else ())
        )

    def identify(self, request: HTTPRequest) -> Caller | Deferred[Caller]:
        """Raises `HTTPError`, or fails with it."""
        if callable(self._authenticate):
            found = self._authenticate(request.webRequest)
        else:
            if not (token := _tokenOf(request)):
                reason = "send a token in the header Authorization: Bearer"
                raise HTTPError(401, reason, self._challenge(request, None))
            assert self._bearer is not None
            presenter.set(request.client)
            found = self._bearer.verifier.verify(token)
        if iscoroutine(found := self._follow(found)):
            found = eagerly(found)
        if isinstance(found, Deferred):
            return found.addCallback(self._accept, request)
        return self._accept(found, request)

    def hasRevoked(self, request: HTTPRequest) -> bool:
        """Whether a request that was let in would now be refused, or have fewer scopes."""
        caller, token = request.caller, _tokenOf(request)
        verifier = self._bearer.verifier if self._bearer else None
        if verifier is None or not (caller and token and IVerifiesCheaply.providedBy(verifier)):
            return False
        try:
            found = verifier.verify(token)
        except ProtocolError:
            # It cannot tell just now.
            return False
        if isinstance(found, Deferred):
            # It is finding out, and will know when it is next asked.
            found.addErrback(lambda failure: None)
        if not isinstance(found, Caller):
            return found is None
        return found.id != caller.id or not caller.scopes <= self._rules.widened(found).scopes

    def checkExpiry(self, request: HTTPRequest, caller: Caller, now: float) -> None:
        if caller.expires is not None and now >= caller.expires:
            challenge = self._challenge(request, "invalid_token")
            raise HTTPError(401, "the credentials have expired", challenge, caller)

    def insufficient(self, request: HTTPRequest, error: JSON) -> Headers:
        """The challenge that goes with a refusal for want of scopes."""
        if self._bearer is None:
            return {}
        # An application can raise this code too, with any data.
        needed = error["data"].get("scopes") if isinstance(error.get("data"), dict) else None
        scopes = map(str, needed) if isinstance(needed, list) else ()
        return self._stepUp(request, request.caller, scopes)

    def metadata(self, request: HTTPRequest) -> bytes:
        if self._bearer is None:
            raise HTTPError(404, "this server takes no bearer tokens")
        if request.method not in ("GET", "HEAD"):
            raise HTTPError(405, "the metadata can only be read", {b"Allow": b"GET, HEAD"})
        # With no issuer there is nobody to ask for a tool's scope, so it stays unpublished.
        further = self._scopesInUse() if self._bearer.issuers else frozenset()
        return encode(
            present(
                resource=self._resource(request),
                authorization_servers=list(self._bearer.issuers) or None,
                scopes_supported=self._rules.toAskFor(self._baseScopes | further) or None,
                bearer_methods_supported=["header"],
            )
        )

    def _accept(self, found: object, request: HTTPRequest) -> Caller:
        if isinstance(found, Caller):
            caller = found if self._rules.changeNothing else self._rules.widened(found)
            if self._baseScopes <= caller.scopes:
                return caller
            raise self._forbidden(request, caller)
        if isinstance(found, Failure):
            found.raiseException()
        if found is not None:
            kind = type(found).__name__
            raise TypeError(f"authentication must give a Caller or None, not a {kind}")
        if self._bearer is None:
            raise HTTPError(401, "authentication is needed", self._challenge(request, None))
        reason = "the token is not valid here, or has expired"
        raise HTTPError(401, reason, self._challenge(request, "invalid_token"))

    def _resource(self, request: HTTPRequest) -> str:
        if self._bearer is not None and self._bearer.resource is not None:
            return self._bearer.resource
        path = request.path.replace(METADATA_PATH, "").rstrip("/")
        base = publicOrigin(request, self._answersTo) + strippedPrefix(request)
        return base + (path or "/mcp" * request.ownsSite)

    def _forbidden(self, request: HTTPRequest, caller: Caller) -> HTTPError:
        assert self._bearer is not None
        needed = " ".join(sorted(self._baseScopes))
        self._bearer._complaints.warn(
            "A token was refused: expected the scopes {expected}, and {caller} has {came}",
            expected=quoted(needed, 300),
            caller=quoted(caller.name),
            came=quoted(" ".join(sorted(caller.scopes)), 300),
        )
        error = ProtocolError(FORBIDDEN, f"this server needs the scopes: {needed}")
        return HTTPError(403, error, self._stepUp(request, caller, ()), caller)

    def _stepUp(
        self, request: HTTPRequest, caller: Caller | None, needed: Iterable[str]
    ) -> Headers:
        # A client of 2025 asks for exactly these, and would lose the scopes that it has now.
        held = caller.scopes & self._scopesInUse() if caller else ()
        return self._challenge(request, "insufficient_scope", [*needed, *held])

    def _challenge(
        self, request: HTTPRequest, error: str | None, scopes: Iterable[str] = ()
    ) -> Headers:
        if self._bearer is None:
            # A function may have set a challenge of its own.
            if self.readsBody and request.webRequest.responseHeaders.hasHeader("WWW-Authenticate"):
                return {}
            return {b"WWW-Authenticate": b"Bearer"}
        parameters = present(
            error=error,
            scope=" ".join(self._rules.toAskFor(self._baseScopes.union(scopes))) or None,
            # Metadata that names no issuer would start a host on a login that cannot succeed.
            resource_metadata=self._metadataURL(request) if self._bearer.issuers else None,
        )
        safe = {name: _UNSAFE.sub("", value) for name, value in parameters.items()}
        text = ", ".join(f'{name}="{value}"' for name, value in safe.items())
        return {b"WWW-Authenticate": f"Bearer {text}".strip().encode()}

    def _metadataURL(self, request: HTTPRequest) -> str:
        resource = self._resource(request).rstrip("/")
        scheme, _, rest = resource.partition("://")
        host, slash, path = rest.partition("/")
        standard = f"{scheme}://{host}{METADATA_PATH}{slash}{path}"
        # Another's Site, or a proxy that takes off a prefix, may not bring the standard path here.
        isReachable = request.ownsSite and not strippedPrefix(request)
        return standard if isReachable else resource + METADATA_PATH
