"""Asking an issuer to register a client, to give tokens and to revoke them."""

from collections.abc import Iterable
from urllib.parse import urlencode

import attrs

from ..._fetch.documents import Answer, Overhear
from ..._fetch.issuers import FORM
from ..._wire.codec import JSON, encode
from ..concealing import concealed, spellingsOf
from ..errors import IssuerAway, LoginFailed, shown
from ..members import lenient
from ..waiting import consult
from . import clients, grants
from .addresses import requireSecure
from .grants import Form
from .metadata import NoIssuer
from .options import Grant, JWTBearer, Secret, TokenExchange
from .records import Issuer, Login, OAuthClient, Reach
from .signing import Proofs
from .web import Web

_SECRET_FIELDS = (
    *("code", "code_verifier", "refresh_token", "token", "subject_token"),
    *("assertion", "client_assertion"),
)
# These say nothing about the grant: a proof is refused when our clock is wrong.
_PASSING_ERRORS = (
    "server_error",
    "temporarily_unavailable",
    "slow_down",
    "invalid_dpop_proof",
    "use_dpop_nonce",
)
_GIVE_A_CLIENT = "register a client with it yourself, and give that with clientId="


class Refused(LoginFailed):
    """An issuer said no, and would say so again. `error` is its code, such as `invalid_grant`."""

    def __init__(self, message: str, error: str) -> None:
        super().__init__(message)
        self.error = error


class Endpoints:
    """Makes a login's requests to its own issuer, and within its own reach."""

    def __init__(self, web: Web, proofs: Proofs | None = None) -> None:
        self._web = web
        self._proofs = proofs or Proofs()

    async def register(self, login: Login, request: JSON) -> OAuthClient:
        issuer = login.issuer
        if not issuer.registrationEndpoint:
            raise LoginFailed(f"{issuer.name} does not register clients; {_GIVE_A_CLIENT}")
        answer = await self._web.within(login.reach).post(
            issuer.registrationEndpoint, {"content-type": "application/json"}, encode(request)
        )
        if answer.status in (200, 201):
            return clients.registered(request, answer.document)
        if issuer.isGuessed and not answer.isTransient:
            raise NoIssuer(self._web.server)
        if "scope" in request and not answer.isTransient:
            # Some issuers grant only what is registered. Others refuse to register a scope that
            # their metadata does not list, though they would grant it.
            return await self.register(login, {k: v for k, v in request.items() if k != "scope"})
        problem = _refusal(issuer, "the registration", answer, [])
        raise problem if answer.isTransient else LoginFailed(f"{problem}; {_GIVE_A_CLIENT}")

    async def redeem(self, login: Login, form: Form) -> Login:
        """`login`, with the tokens that its issuer gives for `form`."""
        # From before the request, so that a slow answer cannot make a token seem to last longer.
        now = self._web.reactor.seconds()
        reply = await self._post(login, login.issuer.tokenEndpoint, form, "the token request")
        return attrs.evolve(login, tokens=grants.tokensFrom(reply, login, now))

    def patient(self, seconds: float, overhear: Overhear) -> "Endpoints":
        """The same, waiting this long for each answer, and showing it to `overhear` as it came."""
        return Endpoints(attrs.evolve(self._web, seconds=seconds, overhear=overhear), self._proofs)

    async def redeemGrant(self, login: Login, grant: Grant | None) -> Login:
        """`login`, with tokens from a grant that needs no person."""
        if isinstance(grant, JWTBearer):
            form = grants.jwtBearer(login, await _valueOf(grant.assertion))
        elif isinstance(grant, TokenExchange):
            form = grants.jwtBearer(login, await self._exchange(login, grant))
        else:
            form = grants.clientCredentials(login)
        return await self.redeem(attrs.evolve(login, tokens=None), form)

    async def revoke(self, login: Login) -> None:
        """RFC 7009. The refresh token goes first, since it often takes the other with it."""
        url, tokens = login.issuer.revocationEndpoint, login.tokens
        if tokens is None:
            return
        if not url:
            raise LoginFailed(f"{login.issuer.name} has no way to revoke tokens")
        for kind, token in (("refresh_token", tokens.refresh), ("access_token", tokens.access)):
            if token is not None:
                form = {"token": token, "token_type_hint": kind}
                try:
                    await self._post(login, url, form, "the revocation")
                except Refused:
                    # Many cannot revoke a self-contained access token, which soon expires.
                    if kind == "refresh_token" or tokens.refresh is None:
                        raise

    async def _exchange(self, login: Login, grant: TokenExchange) -> str:
        """The user named the identity provider, so it may be at any address."""
        methods = ("client_secret_post",)
        provider = attrs.evolve(
            login,
            issuer=Issuer(name=grant.tokenURL, tokenEndpoint=grant.tokenURL, authMethods=methods),
            client=OAuthClient(id=grant.clientId, secret=grant.clientSecret),
            reach=Reach.ANYWHERE,
            dpopKey=None,
        )
        form = grants.tokenExchange(login, await _valueOf(grant.idToken))
        reply = await self._post(provider, grant.tokenURL, form, "the exchange")
        return grants.assertionFrom(reply)

    async def _post(self, login: Login, url: str, form: Form, what: str) -> JSON:
        web = self._web.within(login.reach)
        # A second time only if the issuer wants its nonce in the proof.
        for _ in range(2):
            now = web.reactor.seconds()
            fields, headers = clients.authentication(login, url, now)
            sent = form | fields
            secrets = [*login.secrets(), *(value.split()[-1] for value in headers.values())]
            secrets += [sent[name] for name in _SECRET_FIELDS if name in sent]
            if login.dpopKey is not None:
                requireSecure(url)
                headers["dpop"] = self._proofs.make(login.dpopKey, "POST", url, now)
            answer = await web.post(url, FORM | headers, urlencode(sent).encode())
            self._proofs.heard(url, answer.headers.get("dpop-nonce", ""))
            if not (login.dpopKey and answer.document.get("error") == "use_dpop_nonce"):
                break
        # Some issuers send their errors with the status 200.
        if 200 <= answer.status < 300 and not answer.document.get("error"):
            return answer.document
        problem = _refusal(login.issuer, what, answer, secrets)
        if isinstance(problem, Refused):
            said = f"{problem.error}: {lenient(answer.document, 'error_description', str)}"
            raise Refused(f"{problem}{grants.remedyFor(login, said)}", problem.error)
        raise problem


def _refusal(issuer: Issuer, what: str, answer: Answer, secrets: Iterable[str]) -> LoginFailed:
    error, description = (lenient(answer.document, n, str) for n in ("error", "error_description"))
    reason = ": ".join(filter(None, (error, description)))
    reason = concealed(reason, [form for each in secrets for form in spellingsOf(each, 1)])
    message = f"{issuer.name} answered {what} with HTTP {answer.status}"
    if reason:
        message += f" and {shown(reason)}"
    if answer.isTransient:
        return IssuerAway(message, answer.headers)
    # Any other answer may be from a gateway in between, and proves nothing.
    isFinal = error and error not in _PASSING_ERRORS and answer.status not in (404, 405)
    return Refused(message, error) if isFinal else LoginFailed(message)


async def _valueOf(secret: Secret) -> str:
    value = await consult(secret) if callable(secret) else secret
    if not isinstance(value, str):
        raise TypeError(f"a grant's token must be a string, not a {type(value).__name__}")
    return value.removeprefix("\ufeff").strip()
