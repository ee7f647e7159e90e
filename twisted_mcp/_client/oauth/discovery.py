"""Fetching the metadata that says who issues a server's tokens."""

from collections.abc import Sequence

from ..._wire.codec import JSON, quoted
from ..errors import IssuerAway, LoginFailed
from . import metadata
from .addresses import canonical, isSecure, originOf
from .metadata import NoIssuer, ResourceMetadata
from .options import OAuth
from .records import Issuer, Login
from .web import Web

# A document of either kind has one of these members.
_OF_RESOURCE, _OF_ISSUER = {"resource", "authorization_servers"}, {"issuer"}


async def discover(
    web: Web, oauth: OAuth, hint: str | None, stored: Sequence[Login]
) -> tuple[ResourceMetadata, Issuer]:
    """The resource that `web.server` is, and the issuer to ask. `hint` is from its challenge."""
    server = web.server
    document = await _first(web, metadata.resourceURLs(server, hint), _OF_RESOURCE)
    if document is None:
        resource = ResourceMetadata(canonical(server))
    else:
        # A stored resource has passed this check, or was given by the user then.
        trusted = [each.resource for each in stored] + ([oauth.resource] if oauth.resource else [])
        resource = metadata.resourceFrom(document, server, trusted)
    preferred = [oauth.issuer] if oauth.issuer else [each.issuer.name for each in stored]
    if resource.issuers:
        name = metadata.chooseIssuer(resource.issuers, preferred)
    elif preferred:
        name = preferred[0]
    elif document is None and isSecure(originOf(server)):
        # In revision 2025-03-26 a server is its own issuer.
        name = originOf(server)
    else:
        raise NoIssuer(server)
    found = await _first(web, metadata.issuerURLs(name), _OF_ISSUER)
    if found is not None and name not in preferred and found["issuer"] in preferred:
        # The server's is only a front for that one, of which we believe only its own metadata.
        name = found["issuer"]
        found = await _first(web, metadata.issuerURLs(name), _OF_ISSUER)
    if oauth.issuer not in (None, name):
        raise LoginFailed(
            f"the server's issuer is {quoted(name, 200)}, and not {oauth.issuer}; "
            "credentials for one issuer are never sent to another"
        )
    if found is not None:
        aliases = [each.issuer.alias for each in stored if each.issuer.name == name]
        isVouchedFor = oauth.issuer is not None or found["issuer"] in aliases
        return resource, metadata.issuerFrom(found, name, isVouchedFor)
    if document is None and name == originOf(server):
        # A hint marks a later revision, in which PKCE may not be taken on trust.
        if hint is not None:
            raise NoIssuer(server, hint)
        return resource, metadata.guessedIssuer(name)
    raise LoginFailed(f"the issuer {name} has no metadata at any of the well-known addresses")


async def _first(web: Web, urls: Sequence[str], members: set[str]) -> JSON | None:
    """The first document with one of `members`, or `None` if there is surely no such document."""
    trouble = None
    for url in urls:
        answer = await web.get(url)
        if answer.status == 200 and members & answer.document.keys():
            return answer.document
        if answer.isTransient:
            cause = f"{url.partition('?')[0]} answered HTTP {answer.status}"
            trouble = IssuerAway(f"the login failed: {cause}; try again later", answer.headers)
    if trouble is not None:
        raise trouble
    return None
