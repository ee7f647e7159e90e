"""Telling an access token from an ID token, and from the others that an issuer signs.

They share their keys, and often their audience. Few issuers use the header `typ` of RFC 9068, so
each rule here is a mark that some issuer's other tokens have and its access tokens do not.
"""

from .._wire.codec import JSON
from .rejection import Rejected, shown

_OTHER_MEDIA_TYPES = frozenset(
    f"{name}+jwt"
    for name in ("id", "id_token", "logout", "secevent", "oauth-id-jag", "token-introspection")
)
# Cognito and Ory have `token_use`, Keycloak has `typ`, and introspection has `token_type`.
_KIND_CLAIMS = ("token_use", "typ", "token_type")
_OTHER_KINDS = frozenset({"id", "id_token", "refresh", "refresh_token", "offline", "logout"})
# OpenID Connect binds an ID token to its access token, code and state with these.
_HASHES = ("at_hash", "c_hash", "s_hash")


def demandAccessToken(header: JSON, claims: JSON) -> None:
    """Raises `Rejected` for a token that shows itself to be of another kind."""
    if mark := _markOfAnotherKind(header, claims):
        raise Rejected("it is an ID token or the like", "an access token", f"one with {mark}")


def _markOfAnotherKind(header: JSON, claims: JSON) -> str | None:
    mediaType = str(header.get("typ")).lower().removeprefix("application/")
    if mediaType == "at+jwt":
        return None
    if mediaType in _OTHER_MEDIA_TYPES:
        return f"the header typ {shown(header['typ'])}"
    for name in _KIND_CLAIMS:
        if str(claims.get(name)).lower() in _OTHER_KINDS:
            return f"{name} {shown(claims[name])}"
    for name in _HASHES:
        if name in claims:
            return name
    if "scope" in claims or "scp" in claims:
        return None
    # Not alone, since Keycloak and Azure AD B2C have put it in access tokens too.
    if "nonce" in claims:
        return "a nonce and no scope"
    # Entra ID's ID tokens need have no nonce, and can have `roles`. Only its access tokens name
    # the client, or say that they are an application's own.
    if "tid" in claims and "ver" in claims and not claims.keys() & {"azp", "appid", "idtyp"}:
        return "Entra ID's tid, and no scp, azp or appid"
    return None
