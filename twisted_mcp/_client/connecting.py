"""The two ways to get a client."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Unpack

import attrs
from twisted.internet.defer import CancelledError, Deferred, fail
from twisted.internet.error import ConnectingCancelledError
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.internet.protocol import Factory

from .._async.internals import trustingByDefault
from .._async.providers import ClientEndpointLike
from .._fetch.tls import requireTLS, usualTrust
from .._platform.sockets import requireKind
from .client import Client
from .errors import Disconnected
from .session.opening import Dial, establish
from .session.session import Session
from .settings import Options, Settings
from .stream.process import Command, ProcessTransport, environmentWith, wordsOf
from .stream.transport import StreamTransport
from .waiting import Stopwatch

if TYPE_CHECKING:
    from .oauth.options import OAuth

_FORMS = "a URL, or an endpoint such as unix:mcp.sock or tcp:127.0.0.1:9000"


def spawn(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stderr: Callable[[str], object] | None = None,
    **options: Unpack[Options],
) -> Deferred[Client]:
    """Start a server, and speak to it over its standard streams. Closing the client ends it.

    It gets `env` over a few harmless variables such as `PATH`, and not the rest of ours.
    `stderr` is called with the text that it writes there.
    """

    async def dial(settings: Settings) -> Session:
        words, variables = wordsOf(command), environmentWith(env)
        return Session(
            settings, lambda session: ProcessTransport(session, words, variables, cwd, stderr)
        )

    return _open(dial, options)


def connect(
    address: str | ClientEndpointLike,
    *,
    token: str | Callable[[], object] | None = None,
    oauth: "OAuth | None" = None,
    headers: Mapping[str, str] | None = None,
    proxy: str | None = None,
    trustRoot: Any = None,
    agent: Any = None,
    allowUnencrypted: bool = False,
    **options: Unpack[Options],
) -> Deferred[Client]:
    """Connect to an HTTP or HTTPS URL, or to an endpoint that serves JSON lines.

    The named keywords are for URLs. `token` is a bearer token, or gives one before each request.
    `oauth` says how to log in when the server asks. `proxy` is the URL of an outgoing HTTP proxy.
    `trustRoot` replaces the system's certificate authorities, and `agent` the whole HTTP client.
    A credential goes over plain HTTP only to this machine, unless you `allowUnencrypted`.
    """

    async def dial(settings: Settings) -> Session:
        if isinstance(address, str) and isURL(address):
            return dialURL(settings, address.strip())
        if any(each is not None for each in (token, headers, trustRoot, agent)):
            raise ValueError("a token, headers, trustRoot and agent need an http(s):// URL")
        if oauth is not None or proxy is not None:
            raise ValueError("oauth and proxy need an http(s):// URL")
        session = Session(settings, StreamTransport)
        await reach(settings.reactor, address, session.transport)
        return session

    def dialURL(settings: Settings, url: str) -> Session:
        # Imported late, so that other clients start without the web, TLS and OAuth code.
        from .._fetch.routes import Route
        from .http.fetching import Fetcher
        from .http.transport import HTTPTransport

        reactor, route = settings.reactor, Route(trustRoot, agent, proxy, allowUnencrypted)
        if oauth is None:
            fetcher = Fetcher(reactor, url, token, headers or {}, route)
        elif token is not None:
            raise ValueError("give a token or oauth, not both")
        else:
            from .oauth.fetcher import LoginFetcher

            assert settings.loggingIn is not None
            fetcher = LoginFetcher(reactor, url, oauth, headers or {}, route, settings.loggingIn)
        return Session(settings, lambda session: HTTPTransport(session, fetcher))

    return _open(dial, options, logsIn=oauth is not None)


def isURL(address: str) -> bool:
    return address.strip().lower().startswith(("http://", "https://"))


async def reach(reactor: Any, address: str | ClientEndpointLike, protocol: Any) -> None:
    """Connect `protocol` to an endpoint, or to the one that a string describes."""
    endpoint = _endpoint(reactor, address) if isinstance(address, str) else address
    factory = Factory.forProtocol(lambda: protocol)
    factory.noisy = False
    try:
        await endpoint.connect(factory)
    except (CancelledError, ConnectingCancelledError):
        raise CancelledError() from None
    except Exception as error:
        place = address.strip() if isinstance(address, str) else "the endpoint"
        raise Disconnected(
            f"cannot reach {place}: {str(error).rstrip('.')}; is the server running?"
        ) from error


def _endpoint(reactor: Any, description: str) -> IStreamClientEndpoint:
    from twisted.internet.endpoints import clientFromString

    kind, _, rest = description.strip().partition(":")
    kind = kind.lower()
    requireKind(kind)
    # So that what was given to the server's --listen also serves to reach it.
    if kind == "tcp" and (found := re.fullmatch(r"(\d+)(?::interface=(.+))?", rest)):
        rest = f"{found[2] or '127.0.0.1'}:{found[1]}"
    elif kind == "unix":
        rest = os.path.expanduser(rest)
    elif kind in ("tls", "ssl"):
        requireTLS(kind)
        if kind == "ssl" and "hostname=" not in rest:
            # Twisted would take any certificate.
            raise ValueError(
                "an ssl: endpoint does not check whose server it is; write tls:HOST:PORT"
            )
    # It may be a mistyped URL, with a password or a key in it.
    description = re.sub("//.*@", "//", description).partition("?")[0]
    try:
        with trustingByDefault(usualTrust()) if kind in ("tls", "ssl") else nullcontext():
            endpoint: IStreamClientEndpoint = clientFromString(reactor, f"{kind}:{rest}")
    except (ValueError, TypeError, KeyError, IndexError):
        raise ValueError(f"{description!r} is not {_FORMS}") from None
    except Exception as error:
        raise ValueError(f"cannot use {description!r}: {error}; check the files it names") from None
    if not rest:
        raise ValueError(f"{description!r} is not {_FORMS}")
    return endpoint


def _open(dial: Dial, options: Options, logsIn: bool = False) -> Deferred[Client]:
    try:
        settings = Settings(**options)
    except (TypeError, ValueError):
        return fail()
    if logsIn:
        settings = attrs.evolve(settings, loggingIn=Stopwatch(settings.reactor.seconds))
    return establish(dial, settings).addCallback(Client)
