"""The two documents of discovery: where each may be, and what it has to say.

The server's (RFC 9728) names a resource and its issuers. An issuer's (RFC 8414, or OpenID Connect
Discovery) names its endpoints.
"""

from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

import attrs

from ..._fetch.issuers import metadataURLs
from ..._wire.codec import JSON, quoted
from ..errors import LoginFailed
from ..members import ifAny, lenient
from .addresses import canonical, covers, isSecure, originOf, queryOf, requireSecure
from .challenges import scopesIn
from .records import Issuer

_RESOURCE = "/.well-known/oauth-protected-resource"


class NoIssuer(LoginFailed):
    """The server gives no sign of taking OAuth logins."""

    def __init__(self, server: str, hint: str | None = None) -> None:
        """`hint` is where it said that its metadata would be, if nothing is there."""
        remedy = "if it needs credentials, give a token or a header"
        if hint is not None:
            place = quoted(hint.partition("?")[0], 200)
            remedy = f"its metadata is missing from {place}, which a proxy may have to pass on"
        super().__init__(
            f"{canonical(server)} names no authorization server, so there is nowhere to log in; "
            f"{remedy}"
        )


@attrs.frozen
class ResourceMetadata:
    """What a server says of itself. `name` is spelt as it gave it, since issuers compare it so."""

    name: str
    issuers: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    needsDPoP: bool = False


def resourceURLs(server: str, hint: str | None) -> list[str]:
    """Where a server's document may be, in the order in which to try."""
    origin, path = originOf(server), urlsplit(server).path.rstrip("/")
    places = [hint, origin + _RESOURCE + path, origin + _RESOURCE]
    return list(dict.fromkeys(filter(None, places)))


def resourceFrom(document: JSON, server: str, trusted: Collection[str]) -> ResourceMetadata:
    """It must name this server, or a resource that the user has `trusted` to stand for it.

    Otherwise a server could have us fetch it a token that is good at another.
    """
    # GitLab has given a list, and some give none.
    names = _strings(document, "resource") or (canonical(server),)
    if not (ours := [each for each in names if each in trusted or covers(each, server)]):
        other = quoted(names[0].partition("?")[0], 200)
        raise LoginFailed(
            f"the metadata of {canonical(server)} is for another resource, {other}; "
            "connect to that URL, or if it is right, give it with resource="
        )
    return ResourceMetadata(
        max(ours, key=lambda each: (queryOf(each) <= queryOf(server), len(each))),
        _strings(document, "authorization_servers"),
        scopesIn(_strings(document, "scopes_supported")),
        document.get("dpop_bound_access_tokens_required") is True,
    )


def chooseIssuer(listed: Sequence[str], preferred: Sequence[str]) -> str:
    """One that the user has given or has logged in at, or else the first."""
    for name in preferred:
        # Servers often add or drop a last slash. The user's spelling is then the one to check.
        if name.rstrip("/") in (each.rstrip("/") for each in listed):
            return name
    return listed[0]


def issuerURLs(name: str) -> list[str]:
    """Where an issuer's document may be, in the order in which to try."""
    requireSecure(name)
    return metadataURLs(originOf(name), urlsplit(name).path)


def issuerFrom(document: JSON, name: str, isVouchedFor: bool) -> Issuer:
    """It must name the very issuer that was looked up, or one could pass for another.

    One that the user has vouched for may go by another name on its own site, as tenants do.
    """
    said = lenient(document, "issuer", str)
    isOnItsSite = f"{said}/".startswith(f"{originOf(name)}/")
    if said != name and not (isOnItsSite and isVouchedFor):
        problem = f"the metadata of the issuer {name} is for another, {quoted(said, 200)}"
        if said.rstrip("/") == name.rstrip("/"):
            problem += "; only the last slash differs, so give that spelling with issuer="
        elif isOnItsSite:
            problem += f"; both are on one site, so if you trust it, go on with issuer={name}"
        elif isSecure(said):
            problem += "; if that is where you mean to log in, give it with issuer="
        raise LoginFailed(problem)
    prompts = _strings(document, "prompt_values_supported") or ("consent",)
    if not lenient(document, "token_endpoint", str):
        raise LoginFailed(f"the metadata of the issuer {name} has no token_endpoint")
    return Issuer(
        name=name,
        tokenEndpoint=document["token_endpoint"],
        authorizationEndpoint=ifAny(document, "authorization_endpoint", str),
        registrationEndpoint=ifAny(document, "registration_endpoint", str),
        revocationEndpoint=ifAny(document, "revocation_endpoint", str),
        scopes=_strings(document, "scopes_supported"),
        grants=_strings(document, "grant_types_supported"),
        authMethods=_strings(document, "token_endpoint_auth_methods_supported"),
        signingAlgorithms=_strings(document, "token_endpoint_auth_signing_alg_values_supported"),
        hasPKCE="S256" in _strings(document, "code_challenge_methods_supported"),
        sendsIss=document.get("authorization_response_iss_parameter_supported") is True,
        takesMetadataDocuments=document.get("client_id_metadata_document_supported") is True,
        alias=None if said == name else said,
        # Entra, known by this member, then demands a consent that most tenants' users may not give.
        refusesConsentPrompt="consent" not in prompts or "cloud_instance_name" in document,
    )


def guessedIssuer(origin: str) -> Issuer:
    """Revision 2025-03-26 lets a server with no metadata have these endpoints, with PKCE."""
    return Issuer(
        name=origin,
        tokenEndpoint=f"{origin}/token",
        authorizationEndpoint=f"{origin}/authorize",
        registrationEndpoint=f"{origin}/register",
        hasPKCE=True,
        isGuessed=True,
    )


def _strings(document: JSON, name: str) -> tuple[str, ...]:
    """A list of words, which some give as one text."""
    given = lenient(document, name, str).split() or lenient(document, name, list)
    return tuple(each for each in given if type(each) is str)
