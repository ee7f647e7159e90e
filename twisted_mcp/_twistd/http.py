"""From the HTTP flags of `twistd mcp` to services."""

from pathlib import Path
from urllib.parse import urlsplit

from .._app.server import Server, assemblerOf
from .._app.web import HTTPService, MCPResource
from .._auth.tokenfile import TokenFile
from .._http.authentication import Bearer
from ..interfaces import ITokenVerifier
from .options import Options


def httpServices(server: Server, options: Options, folder: Path) -> list[HTTPService]:
    for flag in ("token-file", "jwks", "issuer", "resource", "audience"):
        # As from a variable that was not set, which must not turn authentication off.
        if options[flag] is not None and not options[flag].strip():
            raise ValueError(f"--{flag} is empty; give it a value")
    resource, issuer = (options[flag] and options[flag].strip() for flag in ("resource", "issuer"))
    hosts, path = list(options["allow-host"]), None
    if resource:
        parts = urlsplit(resource)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("--resource must be a URL, such as https://mcp.example.com/mcp")
        hosts.append(parts.netloc)
        path = parts.path or "/"
    verifier = _verifier(server, options, folder, issuer, resource)
    bearer = None
    if verifier is not None:
        issuers, scopes = [issuer] if issuer else [], " ".join(options["scope"])
        bearer = Bearer(verifier, resource=resource, issuers=issuers, scopes=scopes)
    mcp = MCPResource(server, authenticate=bearer, hosts=hosts, origins=options["allow-origin"])
    exposed = bool(options["allow-unauthenticated"])
    return [
        HTTPService(mcp, each, allowUnauthenticated=exposed, path=path) for each in options["http"]
    ]


def _verifier(
    server: Server, options: Options, folder: Path, issuer: str | None, resource: str | None
) -> ITokenVerifier | None:
    if options["token-file"] and options["jwks"]:
        raise ValueError("choose one of --token-file and --jwks")
    if options["jwks"]:
        if not issuer or not resource:
            raise ValueError("--jwks needs --issuer and --resource, to check each token against")
        # Imported late: it brings in an HTTP client.
        from .._auth.jwt import ALGORITHMS, JWT

        return JWT(
            issuer=issuer,
            audience=(options["audience"] or resource).strip(),
            jwks=options["jwks"].strip(),
            algorithms=[name.strip() for name in options["algorithm"]] or ALGORITHMS,
            reactor=assemblerOf(server).reactor,
        )
    # Each of these looks like protection, so none may pass while doing nothing.
    for flag in ("audience", "algorithm"):
        if options[flag]:
            raise ValueError(f"--{flag} needs --jwks")
    if options["token-file"]:
        return TokenFile(folder / Path(options["token-file"]).expanduser())
    if issuer or options["scope"]:
        raise ValueError("--issuer and --scope need --jwks or --token-file")
    return None
