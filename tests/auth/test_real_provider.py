"""`twistd mcp` takes the tokens of a real authorization server, oidc-provider, by flags alone."""

import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from ..http.processes import bearer, call, serving
from ..support.programs import ROOT, environment, freePort, peer, running

SIGNED, OPAQUE = "https://mcp.example.com/mcp", "https://mcp.example.com/opaque"


@pytest.fixture(scope="module")
def port():
    port = freePort()
    command = [peer("node/bin/node"), ROOT / "tests/peers/oidc_provider.mjs"]
    command += [peer("js/node_modules/oidc-provider"), str(port)]
    with running(command, port, stdout=subprocess.DEVNULL):
        yield port


def ask(port, path, **form):
    form |= {"client_id": "robot", "client_secret": "robot-secret"}
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        connection.request("POST", path, urlencode(form), headers)
        response = connection.getresponse()
        body = response.read()
    assert response.status == 200, body
    return body


def tokenFor(port, resource, scope="use"):
    answer = ask(port, "/token", grant_type="client_credentials", resource=resource, scope=scope)
    return json.loads(answer)["access_token"]


def checkScopesAndAudience(port, server, resource):
    assert '"robot"' in call(server.port, "whoami", bearer(tokenFor(port, resource)))[1]
    others = resource.replace("mcp.example", "other.example")
    tokens = [
        tokenFor(port, *each) for each in ([resource], [resource, "admin"], [others, "admin"])
    ]
    assert [call(server.port, "purge", bearer(each))[0] for each in tokens] == [403, 200, 401]


def flagsFor(port, resource):
    issuer = ["--issuer", f"http://127.0.0.1:{port}", "--resource", resource]
    return [*issuer, "--scope", "use", "--scope-implies", "admin=use"]


def test_its_jwts_with_keys_that_are_found(port):
    with serving(*flagsFor(port, SIGNED)) as server:
        checkScopesAndAudience(port, server, SIGNED)


def test_its_opaque_tokens_by_introspection(port):
    env = environment(TWISTED_MCP_INTROSPECTION_SECRET="a secret: 100%+\n")
    client = ["--introspection-client", "with-secret"]
    with serving(*flagsFor(port, OPAQUE), *client, env=env) as server:
        checkScopesAndAudience(port, server, OPAQUE)
        ask(port, "/token/revocation", token=(revoked := tokenFor(port, OPAQUE)))
        assert "." not in revoked and call(server.port, "whoami", bearer(revoked))[0] == 401
