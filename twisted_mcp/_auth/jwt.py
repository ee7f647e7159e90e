"""JSON Web Tokens."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from typing import Any, TypeGuard

from twisted.logger import Logger
from zope.interface import implementer

from .._toolset.caller import Caller
from .._wire.codec import JSON
from ..interfaces import ITokenVerifier
from .keys import Keys
from .remembered import RememberedTokens

_log = Logger("twisted_mcp")

ALGORITHMS = ("RS256", "ES256")
LEEWAY_SECONDS = 30
_ASYMMETRIC = (
    *(family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")),
    *("ES256K", "EdDSA", "Ed25519", "Ed448"),
)


@implementer(ITokenVerifier)
class JWT:
    """Tokens that `issuer` signed for `audience`, with a key from the JWKS at the URL `jwks`.

    The caller's name is the claim `sub`, and its scopes are `scope` or `scp`.
    Needs the extra `auth`.
    """

    def __init__(
        self,
        *,
        issuer: str,
        audience: str,
        jwks: str,
        algorithms: Sequence[str] = ALGORITHMS,
        reactor: Any = None,
    ) -> None:
        if find_spec("joserfc") is None:
            raise ValueError("JWT needs joserfc; install twisted-mcp with its extra `auth`")
        if not algorithms or not all(each in _ASYMMETRIC for each in algorithms):
            raise ValueError(f"algorithms must be a list of some of: {', '.join(_ASYMMETRIC)}")
        if not issuer or not audience:
            raise ValueError("JWT needs an issuer and an audience, to check each token against")
        if reactor is None:
            from twisted.internet import reactor
        self._issuer = issuer
        self._audience = audience
        self._algorithms = list(algorithms)
        self._reactor = reactor
        self._keys = Keys(jwks, reactor)
        # A signature costs more than the request that it comes with, and a token comes many times.
        self._verified: RememberedTokens[tuple[Any, Caller]] = RememberedTokens()

    async def verify(self, token: str) -> Caller | None:
        digest = sha256(token.encode()).digest()
        if (known := self._verified.get(digest)) is not None:
            key, caller = known
            # A key that has been withdrawn takes its tokens with it.
            if await self._keys.stillHas(key) and self._reactor.seconds() < (caller.expires or 0):
                return caller
            self._verified.forget(digest)
        try:
            key, claims = await self._checkSignature(token)
            caller = self._callerOf(claims)
        except Rejected as rejected:
            # Never the exception of a library, which may quote the token.
            _log.debug("A token was refused: {reason}", reason=str(rejected))
            return None
        self._verified.add(digest, (key, caller), len(token))
        return caller

    async def _checkSignature(self, token: str) -> tuple[Any, JSON]:
        """The key that signed it, and its claims."""
        from joserfc import jws, jwt

        # Issuers add headers of their own, up to a chain of certificates.
        registry = jws.JWSRegistry(algorithms=self._algorithms, strict_check_header=False)
        registry.max_header_length = registry.max_payload_length = len(token)
        try:
            header = jws.extract_compact(token.encode(), registry=registry).headers()
            algorithm, keyId = header["alg"], header.get("kid")
        except Exception:
            raise Rejected("it is not a JWT") from None
        if algorithm not in self._algorithms:
            raise Rejected("its algorithm is not allowed")
        for doubted in (False, True):
            for key in await self._keys.matching(keyId, doubted=doubted):
                with suppress(Exception):
                    return key, dict(jwt.decode(token, key, registry=registry).claims)
        raise Rejected("none of the issuer's keys signed it")

    def _callerOf(self, claims: JSON) -> Caller:
        now = self._reactor.seconds()
        expires, begins, audience = claims.get("exp"), claims.get("nbf", 0), claims.get("aud")
        if claims.get("iss") != self._issuer:
            raise Rejected("it is from another issuer")
        if self._audience not in (audience if isinstance(audience, list) else [audience]):
            raise Rejected("it is for another audience")
        if not (_isTime(expires) and _isTime(begins)):
            raise Rejected("it has no expiry")
        if not begins - LEEWAY_SECONDS <= now < expires + LEEWAY_SECONDS:
            raise Rejected("it has expired, or is not valid yet")
        name, scopes = claims.get("sub"), claims.get("scope", claims.get("scp", ""))
        if not isinstance(name, str) or not name:
            raise Rejected("it names no subject")
        if not isinstance(scopes, str | list) or not all(isinstance(each, str) for each in scopes):
            raise Rejected("its scopes are malformed")
        return Caller(name, scopes, claims, expires + LEEWAY_SECONDS)


class Rejected(Exception):
    """Why a token is not valid here, in words that do not quote it."""


def _isTime(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and abs(value) < 2**53
