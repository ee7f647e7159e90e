"""Who is calling, and the challenges of the specification's resource server."""

import re
from collections.abc import Callable, Iterable
from inspect import iscoroutine
from typing import Any
from urllib.parse import SplitResult, urlsplit

import attrs
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.eager import eagerly
from .._toolset.caller import Caller, scopeSet
from .._wire.codec import JSON, encode
from .._wire.errors import FORBIDDEN, ProtocolError
from .._wire.messages import present
from ..interfaces import ITokenVerifier
from .forwarding import publicOrigin, strippedPrefix
from .request import Headers, HTTPError, HTTPRequest

METADATA_PATH = "/.well-known/oauth-protected-resource"
_UNSAFE = re.compile(r'[^\x20-\x7e]|["\\]')


def listed(items: Iterable[str]) -> tuple[str, ...]:
    """One string is one item, not its letters."""
    return (items,) if isinstance(items, str) else tuple(items)


@attrs.frozen
class Bearer:
    """Authentication by bearer tokens, as an OAuth resource server.

    `resource` is this endpoint's public URL; by default it is read from each request. `issuers`
    are where clients get tokens, and `scopes` are those that every request needs.
    """

    verifier: ITokenVerifier
    resource: str | None = attrs.field(default=None, kw_only=True)
    issuers: tuple[str, ...] = attrs.field(default=(), converter=listed, kw_only=True)
    scopes: frozenset[str] = attrs.field(default=frozenset(), converter=scopeSet, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not hasattr(self.verifier, "verify"):
            raise TypeError("Bearer needs a verifier, such as TokenFile(path) or JWT(...)")
        if self.resource is not None and not re.match("https?://[^/]", self.resource):
            raise ValueError("resource must be a URL, such as https://mcp.example.com/mcp")


Authenticate = Bearer | Callable[[Any], Any]


def publicURLOf(authenticate: Authenticate | None) -> SplitResult | None:
    resource = authenticate.resource if isinstance(authenticate, Bearer) else None
    return urlsplit(resource) if resource else None


class Authenticator:
    """Finds the caller of a request, by a `Bearer` or a function, and words the refusals."""

    def __init__(self, authenticate: Authenticate | None, answersTo: Callable[[str], bool]) -> None:
        if not (authenticate is None or callable(authenticate) or isinstance(authenticate, Bearer)):
            raise TypeError("authenticate must be Bearer(verifier), or a function of the request")
        self.isOpen = authenticate is None
        # A function may check a signature over it.
        self.readsBody = callable(authenticate)
        self._authenticate = authenticate
        self._bearer = authenticate if isinstance(authenticate, Bearer) else None
        self._answersTo = answersTo

    def identify(self, request: HTTPRequest) -> Caller | Deferred[Caller]:
        """Raises `HTTPError`, or fails with it."""
        if callable(self._authenticate):
            found = self._authenticate(request.webRequest)
        else:
            scheme, _, token = (request.header("authorization") or "").partition(" ")
            if scheme.lower() != "bearer" or not (token := token.strip()):
                reason = "send a token in the header Authorization: Bearer"
                raise self._unauthorized(request, None, reason)
            assert self._bearer is not None
            found = self._bearer.verifier.verify(token)
        if iscoroutine(found):
            found = eagerly(found)
        if isinstance(found, Deferred):
            return found.addCallback(self._accept, request)
        return self._accept(found, request)

    def checkExpiry(self, request: HTTPRequest, caller: Caller, now: float) -> None:
        if caller.expires is not None and now >= caller.expires:
            raise self._unauthorized(request, "invalid_token", "the credentials have expired")

    def insufficient(self, request: HTTPRequest, error: JSON) -> Headers:
        """The challenge that goes with a refusal for want of scopes."""
        if self._bearer is None:
            return {}
        # An application can raise this code too, with any data.
        needed = error["data"].get("scopes") if isinstance(error.get("data"), dict) else None
        scopes = map(str, needed) if isinstance(needed, list) else ()
        return self._challenge(request, "insufficient_scope", scopes)

    def metadata(self, request: HTTPRequest) -> bytes:
        if self._bearer is None:
            raise HTTPError(404, "this server takes no bearer tokens")
        if request.method not in ("GET", "HEAD"):
            raise HTTPError(405, "the metadata can only be read", {b"Allow": b"GET, HEAD"})
        return encode(
            present(
                resource=self._resource(request),
                authorization_servers=list(self._bearer.issuers) or None,
                scopes_supported=sorted(self._bearer.scopes) or None,
                bearer_methods_supported=["header"],
            )
        )

    def _accept(self, found: object, request: HTTPRequest) -> Caller:
        if isinstance(found, Caller):
            if self._bearer is None or self._bearer.scopes <= found.scopes:
                return found
            reason = f"this server needs the scopes: {' '.join(sorted(self._bearer.scopes))}"
            challenge = self._challenge(request, "insufficient_scope")
            raise HTTPError(403, ProtocolError(FORBIDDEN, reason), challenge)
        if isinstance(found, Failure):
            found.raiseException()
        if found is not None:
            kind = type(found).__name__
            raise TypeError(f"authentication must give a Caller or None, not a {kind}")
        if self._bearer is None:
            raise self._unauthorized(request, None, "authentication is needed")
        reason = "the token is not valid here, or has expired"
        raise self._unauthorized(request, "invalid_token", reason)

    def _resource(self, request: HTTPRequest) -> str:
        if self._bearer is not None and self._bearer.resource is not None:
            return self._bearer.resource
        path = request.path.replace(METADATA_PATH, "").rstrip("/")
        base = publicOrigin(request, self._answersTo) + strippedPrefix(request)
        return base + (path or "/mcp" * request.ownsSite)

    def _unauthorized(self, request: HTTPRequest, error: str | None, reason: str) -> HTTPError:
        return HTTPError(401, reason, self._challenge(request, error))

    def _challenge(
        self, request: HTTPRequest, error: str | None, scopes: Iterable[str] = ()
    ) -> Headers:
        if self._bearer is None:
            # A function may have set a challenge of its own.
            isSet = self.readsBody and request.webRequest.responseHeaders.hasHeader(
                "WWW-Authenticate"
            )
            return {} if isSet else {b"WWW-Authenticate": b"Bearer"}
        resource = self._resource(request).rstrip("/")
        scheme, _, rest = resource.partition("://")
        host, slash, path = rest.partition("/")
        standard = f"{scheme}://{host}{METADATA_PATH}{slash}{path}"
        # Another's Site, or a proxy that takes off a prefix, may not bring the standard path here.
        isReachable = request.ownsSite and not strippedPrefix(request)
        parameters = present(
            error=error,
            scope=" ".join(sorted(self._bearer.scopes.union(scopes))) or None,
            resource_metadata=standard if isReachable else resource + METADATA_PATH,
        )
        safe = {name: _UNSAFE.sub("", value) for name, value in parameters.items()}
        text = ", ".join(f'{name}="{value}"' for name, value in safe.items())
        return {b"WWW-Authenticate": f"Bearer {text}".encode()}
