"""The parts of the authorization server put together, and which of them serves each path."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from .._async.complaints import Complaints
from .._client.oauth.web import Web
from .._fetch.routes import Route
from .._server.parts import Part
from .._server.sealing import SECRET_VARIABLE
from .._wire.codec import decode, quoted
from .._wire.errors import ProtocolError
from .clients import GRANTS, METHODS, Clients
from .consent import Consent
from .github import GitHub
from .incoming import Incoming
from .layout import Problem, Refusal, Reply, document, redirect
from .lookups import Lookups
from .openid import Google, OpenID
from .pages import Pages
from .paths import CALLBACK_PATH, CONSENT_PATH, METADATA_PATH, PREFIX
from .people import People
from .provider import TIMEOUT_SECONDS, Provider, ProviderFailed
from .settings import SignIn, policyOf
from .store import Store
from .tables import FILE, RedisTables, SQLiteTables, Tables
from .tokens import Asked, Tokens
from .trips import Trips

_log = Logger("twisted_mcp")

_NAMED: dict[str, type[Provider]] = {"github": GitHub, "google": Google}
_EVERY_RESPONSE = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# A host may be a web page. These endpoints read no cookie, so any page may call them.
_ANY_ORIGIN = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, MCP-Protocol-Version",
}

Endpoint = Callable[[Incoming], Awaitable[Reply]]


class AuthoritySettings(Protocol):
    """A view of a `Server`."""

    state: str | PathLike[str] | None
    secrets: Sequence[str]
    allowUnencrypted: bool


class Authority(Part):
    """One life of the authorization server. Other features may use its `store` and `pages`."""

    label = "signing in"

    def __init__(
        self,
        signIn: SignIn,
        settings: AuthoritySettings,
        scopesInUse: Callable[[], frozenset[str]],
        redis: Any,
        bus: Any,
        reactor: Any,
    ) -> None:
        tables: Tables
        if redis is not None:
            tables = RedisTables(redis, reactor)
            bus.onReconnected(self._reopen)
        elif settings.state is not None:
            tables = SQLiteTables(Path(settings.state).expanduser().absolute() / FILE, reactor)
        else:
            raise ValueError("logins must outlast a restart; add --state DIR (state), or --redis")
        self._hasRedis, self._hasSecret = redis is not None, bool(settings.secrets)
        self._issuer = issuer = signIn.issuer
        self._policy = policy = policyOf(signIn)
        self._scopesInUse = scopesInUse
        self._complaints = Complaints(reactor.seconds)
        route = Route(None, signIn.agent, signIn.proxy, settings.allowUnencrypted)
        kind = _NAMED.get(signIn.provider, OpenID)
        self._provider = provider = kind(signIn, policy.groups, route, reactor)
        self.store = store = Store(tables, settings.secrets, reactor)
        people = People(store, provider, policy, reactor)
        web = Web(reactor, route, "", {}, seconds=TIMEOUT_SECONDS, resolver=Lookups(reactor))
        self._clients = Clients(store, web)
        self._trips = trips = Trips(store, provider, people, f"{issuer} {signIn.provider}")
        self.tokens = Tokens(store, people, signIn, reactor)
        self.pages = Pages(store, trips, issuer)
        self._consent = Consent(store, self._clients, policy, provider, trips, self.tokens, issuer)
        self._forHosts: dict[str, tuple[str, Endpoint]] = {
            METADATA_PATH: ("GET", self._metadata),
            f"{PREFIX}register": ("POST", self._register),
            f"{PREFIX}token": ("POST", self._token),
            f"{PREFIX}revoke": ("POST", self._revoke),
        }
        self._forBrowsers: dict[tuple[str, str], Endpoint] = {
            ("GET", f"{PREFIX}authorize"): self._consent.ask,
            ("POST", CONSENT_PATH): self._consent.hear,
            ("GET", CALLBACK_PATH): self._callback,
        }

    async def start(self) -> None:
        try:
            await self.store.open()
        except ProtocolError as error:
            # Redis being away does not stop a server.
            if not self._hasRedis:
                raise ValueError(f"{error}; check the folder of --state") from None
        if not self._hasSecret:
            _log.warn(
                "Set {variable}: until then the key to the stored logins lies in their file",
                variable=SECRET_VARIABLE,
            )
        if ungranted := self._scopesInUse() - self._policy.scopes:
            _log.warn(
                "Nobody who signs in is granted the scopes {scopes}, so nobody can use what needs "
                "them. Add --sign-in-grant SCOPE=PATTERN (grants).",
                scopes=quoted(" ".join(sorted(ungranted)), 300),
            )

    async def stop(self) -> None:
        self._clients.stop()
        await self.store.close()

    def serves(self, path: str) -> bool:
        return path.startswith(PREFIX) or path == METADATA_PATH

    async def serve(self, request: Any, ready: Callable[[], Awaitable[None]]) -> None:
        """Answer a request of twisted.web's, once the server is `ready`.

        It goes on if the peer leaves, so that no token from the provider is lost.
        """
        path, ended = request.path.decode("latin-1"), request.notifyFinish()
        ended.addErrback(lambda failure: None)
        incoming = Incoming(request, self._issuer.startswith("https:"))
        isForHost = path in self._forHosts
        try:
            await ready()
            await self.store.ready()
            reply = await (self._serveHost if isForHost else self._serveBrowser)(path, incoming)
        except Exception as error:
            reply = self._explain(error, isForHost)
        if not ended.called:
            request.setResponseCode(reply.status)
            headers = {**_EVERY_RESPONSE, **(_ANY_ORIGIN if isForHost else {}), **reply.headers}
            for name, value in (headers | {"Content-Length": str(len(reply.body))}).items():
                request.setHeader(name, value)
            request.write(reply.body)
            request.finish()

    async def _serveHost(self, path: str, request: Incoming) -> Reply:
        method, endpoint = self._forHosts[path]
        if request.method.replace("HEAD", "GET") == method:
            return await endpoint(request)
        return Reply(204 if request.method == "OPTIONS" else 405, {"Allow": f"{method}, OPTIONS"})

    async def _serveBrowser(self, path: str, request: Incoming) -> Reply:
        if endpoint := self._forBrowsers.get((request.method, path)):
            return await endpoint(request)
        if (name := path.removeprefix(PREFIX)) in self.pages and request.method in ("GET", "POST"):
            return await self.pages.serve(name, request)
        raise Problem("There is no such page", "To sign in, start from your app.", status=404)

    async def _metadata(self, request: Incoming) -> Reply:
        return document(
            {
                "issuer": self._issuer,
                "authorization_endpoint": self.pages.url("authorize"),
                "token_endpoint": self.pages.url("token"),
                "registration_endpoint": self.pages.url("register"),
                "revocation_endpoint": self.pages.url("revoke"),
                "response_types_supported": ["code"],
                "response_modes_supported": ["query"],
                "grant_types_supported": GRANTS,
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": METHODS,
                "revocation_endpoint_auth_methods_supported": METHODS,
                "scopes_supported": [*sorted(self._policy.scopes), "offline_access"],
                "client_id_metadata_document_supported": True,
                "authorization_response_iss_parameter_supported": True,
            }
        )

    async def _register(self, request: Incoming) -> Reply:
        with suppress(ProtocolError):
            if isinstance(metadata := decode(request.body), dict):
                return document(self._clients.register(metadata), 201)
        raise Refusal("invalid_client_metadata", "the body must be a JSON object")

    async def _token(self, request: Incoming) -> Reply:
        client = self._clients.authenticate(request.form, request.authorization)
        return document(await self.tokens.grant(client, request.form))

    async def _revoke(self, request: Incoming) -> Reply:
        client = self._clients.authenticate(request.form, request.authorization)
        await self.tokens.revoke(client, request.form)
        return document({})

    async def _callback(self, request: Incoming) -> Reply:
        nonce, purpose = await self._trips.resume(request)
        if not isinstance(purpose, str):
            return await self._consent.conclude(request, nonce, Asked(*purpose))
        await self._trips.finish(request, nonce)
        return redirect(purpose)

    def _explain(self, error: Exception, isForHost: bool) -> Reply:
        """A passing fault must not be `invalid_grant`, at which a host throws its login away."""
        if isinstance(error, Problem):
            return error.reply
        if isinstance(error, Refusal) and isForHost:
            # Most hosts show nothing of it, and only send their user to sign in again.
            self._complaints.warn("A host's login was refused: {cause}", cause=error)
            return error.reply
        if isinstance(error, Refusal):
            return Problem("This request is not valid", f"Its mistake: {error}.").reply
        if isinstance(error, ProviderFailed):
            self._complaints.warn("Signing in at the provider failed: {cause}", cause=error)
            cause, status = f"Signing in with {self._provider.name} did not work.", 502
        elif isinstance(error, ProtocolError):
            self._complaints.warn("Signing in is unavailable: {cause}", cause=error)
            cause, status = "The server cannot do this just now.", 503
        else:
            _log.failure("Signing in failed")
            cause, status = "The server has a fault.", 500
        if isForHost:
            return Refusal("temporarily_unavailable", cause, status).reply
        remedy = "Try again from your app. If it fails again, the server's log has the cause."
        return Problem("Something went wrong", cause, remedy, status=status).reply

    def _reopen(self) -> None:
        """Redis may have come back empty, and processes that start later need our key."""
        Deferred.fromCoroutine(self.store.open()).addErrback(
            lambda failure: _log.error("The logins cannot be read: {cause}", cause=failure.value)
        )
