"""The manual's recipe for each provider, against tokens of that provider's shape.

The flags are read from the manual. Only their hosts are changed, to that of our own issuer.
"""

import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pytest_twisted import ensureDeferred

from twisted_mcp import Server, Toolset
from twisted_mcp._twistd.http import bearerOf, httpServices
from twisted_mcp._twistd.options import Options

from ..support.programs import ROOT
from .issuer import AUDIENCE, ISSUER, newKey

MANUAL = (ROOT / "docs/guides/providers.md").read_text()


@pytest.fixture
def follow(issuer, clock):
    """Gives the `Bearer` of a recipe, or of some flags."""

    def follow(heading=None, flags=""):
        if heading:
            flags = re.search(rf"^## {heading}\n.*?```sh\n(.*?)```", MANUAL, re.S | re.M)[1]
        flags = re.sub(r"(--issuer|-url) https://[^/\s]+", rf"\1 {issuer.origin}", flags)
        options = Options()
        basics = ["--toolset", "any", "--http", "0", "--resource", AUDIENCE]
        options.parseOptions([*basics, *shlex.split(flags.replace("\\\n", ""))])
        for name in options["issuer"]:
            path = urlsplit(name).path.rstrip("/")
            issuer.publish(f"{path}/.well-known/openid-configuration", name)
        return bearerOf(options, Path(), clock)

    return follow


async def seen(bearer, token):
    caller = await bearer.verifier.verify(token)
    return caller and (caller.name, " ".join(sorted(caller.scopes)))


@ensureDeferred
async def test_okta(issuer, follow):
    bearer = follow("Okta")
    common = {"iss": bearer.issuers[0], "ver": 1}
    assert await seen(bearer, issuer.token(**common, scp=["a", "b"], cid="c")) == ("ann", "a b")
    assert await seen(bearer, issuer.token(**common, at_hash="h")) is None


@ensureDeferred
async def test_keycloak(issuer, follow):
    bearer = follow("Keycloak")
    common = {"iss": bearer.issuers[0], "azp": "shop", "nonce": "n", "aud": "account"}
    access = common | {"typ": "Bearer", "scope": "a", "realm_access": {"roles": ["b"]}}
    assert await seen(bearer, issuer.token(**access)) == ("ann", "a b")
    unnamed = access | {"sub": None, "preferred_username": "bob"}
    assert await seen(bearer, issuer.token(**unnamed)) == ("bob", "a b")
    assert await seen(bearer, issuer.token(**access | {"azp": "other"})) is None
    assert await seen(bearer, issuer.token(**access | {"typ": "ID", "aud": "shop"})) is None


@ensureDeferred
async def test_auth0(issuer, follow):
    bearer = follow("Auth0")
    claims = {"iss": issuer.origin + "/", "aud": [AUDIENCE, issuer.origin + "/userinfo"]}
    token = issuer.token(**claims, sub="auth0|1", scope="openid a", permissions=["b"])
    assert await seen(bearer, token) == ("auth0|1", "a b openid")


@ensureDeferred
async def test_entra_id(issuer, follow):
    bearer, key = follow("Entra ID"), newKey("rsa", "RSA")
    issuer.keys = [key]
    second, first = bearer.issuers
    common = {"iss": second, "aud": "CLIENT_ID", "tid": "TENANT", "ver": "2.0"}
    assert (bearer.scopePrefix, bearer.scopes) == ("https://mcp.example.com/mcp/", {"read"})
    assert await seen(bearer, issuer.token(**common, azp="c", scp="read")) == ("ann", "read")
    assert await seen(bearer, issuer.token(**common, azp="c", roles=["read"])) == ("ann", "read")
    old = common | {"iss": first, "aud": bearer.scopePrefix[:-1], "ver": "1.0", "appid": "c"}
    assert await seen(bearer, issuer.token(**old, scp="read")) == (f"{first}#ann", "read")
    for more in ({}, {"nonce": "n"}):
        assert await seen(bearer, issuer.token(**common, **more, roles=["read"])) is None


@ensureDeferred
async def test_cognito(issuer, follow):
    bearer = follow("Cognito")
    access = {
        "iss": bearer.issuers[0],
        "aud": None,
        "client_id": "CLIENT_ID",
        "token_use": "access",
    }
    scope = "https://mcp.example.com/mcp/a"
    assert await seen(bearer, issuer.token(**access, scope=scope)) == ("ann", scope)
    assert await seen(bearer, issuer.token(**access | {"client_id": "other"})) is None
    assert await seen(bearer, issuer.token(**access | {"token_use": "id"})) is None
    assert bearer.scopePrefix == "https://mcp.example.com/mcp/"


@ensureDeferred
async def test_dex(issuer, follow, logged):
    claims = {"iss": f"{issuer.origin}/dex", "aud": "CLIENT_ID", "at_hash": "h", "nonce": "n"}
    token = issuer.token(**claims)
    strict = follow(flags="--issuer https://a/dex --audience CLIENT_ID")
    assert await seen(strict, token) is None
    assert "--accept-id-tokens" in logged()
    bearer = follow("Dex")
    assert await seen(bearer, token) == ("ann", "")
    for other in ({"header": {"typ": "logout+jwt"}}, {"typ": "Refresh"}, {"aud": "other"}):
        assert await seen(bearer, issuer.token(**claims | other)) is None


@ensureDeferred
async def test_google(issuer, follow, clock):
    bearer = follow("Google")
    info = {"aud": "CLIENT_ID", "sub": "1", "scope": "openid", "exp": str(int(clock.seconds()) + 9)}
    issuer.opaque = {"ours": info, "theirs": info | {"aud": "other"}, "old": info | {"exp": "1"}}
    tokens = ("ours", "theirs", "old", "unknown")
    assert [await seen(bearer, each) for each in tokens] == [("1", "openid"), None, None, None]


@ensureDeferred
async def test_every_audience_counts_in_either_case_of_its_host(issuer, follow):
    flags = "--issuer https://a --audience https://mcp.example --audience https://mcp.example/A"
    bearer = follow(flags=flags)
    audiences = ("https://mcp.example", "HTTPS://MCP.example/A", "https://mcp.example/a", AUDIENCE)
    callers = [await seen(bearer, issuer.token(iss=issuer.origin, aud=it)) for it in audiences]
    assert list(map(bool, callers)) == [True, True, False, False]


@pytest.mark.parametrize("ours", ["https://mcp.example", "https://mcp.example/"])
@ensureDeferred
async def test_an_audience_with_no_path_counts_with_or_without_its_slash(issuer, follow, ours):
    bearer = follow(flags=f"--issuer https://a --audience {ours} --audience {AUDIENCE}")
    audiences = ("https://mcp.example", "https://mcp.example/", f"{AUDIENCE}/")
    callers = [await seen(bearer, issuer.token(iss=issuer.origin, aud=it)) for it in audiences]
    assert list(map(bool, callers)) == [True, True, False]


@pytest.mark.parametrize("stepUp", [False, True])
def test_the_operator_is_told_of_scopes_that_no_host_will_ask_for(clock, logged, stepUp):
    tools, options = Toolset(), Options()
    tools.tool(lambda: "", name="purge", scopes=["admin", "use"])
    trust = ["--issuer", ISSUER, "--resource", AUDIENCE, "--scope", "use"]
    options.parseOptions(["--toolset", "any", "--http", "0", *trust])
    httpServices(Server(tools, reactor=clock, stepUp=stepUp), options, Path())
    assert logged().endswith("With --step-up they can get: admin") != stepUp


def test_implications_add_up(follow):
    flags = "--issuer https://a --scope-implies 'a = b, c' --scope-implies a=d --scope-implies d=e"
    assert follow(flags=flags).scopeImplies == {"a": {"b", "c", "d"}, "d": {"e"}}
