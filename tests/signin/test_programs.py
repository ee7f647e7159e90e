"""The command, in front of oidc-provider: with official clients, the suite, Chromium and Redis."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from itertools import cycle
from urllib.parse import urlencode

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from ..http.processes import bearer, call
from ..support.loops import runAsyncio
from ..support.programs import BIN, ROOT, environment, freePort, peer, program, running, waitFor
from ..support.redis import Redis
from .programs import ENVIRONMENT, HERE, ask, browse, comeBack, issuing, register, serving
from .provider import challengeOf, queryOf
from .world import VERIFIER

ANN = "ann@example.com"
ALLOW = ["--sign-in-allow", ANN, "--sign-in-allow", "bob@example.com"]
BACK = "http://127.0.0.1:9/callback"


@pytest.fixture(scope="module")
def ports():
    return freePort(), freePort()


@pytest.fixture(scope="module")
def issuer(ports):
    with issuing(*ports) as url:
        yield url


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("signin") / "state"


@pytest.fixture(scope="module")
def port(issuer, ports, state):
    with serving(issuer, ports[0], *ALLOW, "--state", state, "--sign-in-grant", f"admin={ANN}"):
        yield ports[0]


def startOf(port, client, redirect=BACK, **changes):
    query = {"response_type": "code", "client_id": client, "redirect_uri": redirect}
    query |= {"code_challenge": challengeOf(VERIFIER), "code_challenge_method": "S256"}
    return f"http://127.0.0.1:{port}/sign-in/authorize?{urlencode(query | changes)}"


def grant(port, client, **form):
    return ask(f"http://127.0.0.1:{port}/sign-in/token", urlencode({"client_id": client} | form))


def redeem(port, client, back):
    form = {"code": queryOf(back)["code"], "code_verifier": VERIFIER}
    return grant(port, client, grant_type="authorization_code", **form)


def refresh(port, client, tokens):
    return grant(port, client, grant_type="refresh_token", refresh_token=tokens["refresh_token"])


def nameAt(port, tokens):
    status, body = call(port, "whoami", bearer(tokens["access_token"]))
    return re.search(r"\w+@example.com", body)[0] if status == 200 else status


def signOut(*words, **variables):
    command = [BIN / "twisted-mcp", "sign-out", *words]
    env = environment(**ENVIRONMENT | variables)
    return subprocess.run(command, env=env, capture_output=True, text=True)


def runNode(script, folder, *words, **variables):
    (folder / "node_modules").symlink_to(peer("js/node_modules"))
    command = [peer("node/bin/node"), shutil.copy(HERE / script, folder), *words]
    env = environment(**variables)
    return subprocess.check_output(command, cwd=ROOT, env=env, text=True, timeout=200).split()


def test_the_official_suites_two_scenarios_pass(port, tmp_path):
    origin, back = f"http://127.0.0.1:{port}", freePort()
    command = [peer("node/bin/node"), "--require", ROOT / "tests/conformance/loopback.cjs"]
    command += [peer("js/node_modules/.bin/conformance"), "authorization", "--url", origin]
    command += [f"--client-id={register(port, f'http://127.0.0.1:{back}/callback')}"]
    command += ["--resource", f"{origin}/mcp", "--port", str(back), "-o", tmp_path]
    with running(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as suite:
        for line in suite.stdout:
            if found := re.search(r"http://\S+/sign-in/authorize\?\S+", line):
                comeBack(found[0])
        assert suite.wait(30) == 0
    reports = [json.loads(each.read_text()) for each in tmp_path.glob("*/checks.json")]
    assert len(reports) == 2 and all(reports)
    assert [each for checks in reports for each in checks if each["status"] != "SUCCESS"] == []


def test_the_official_python_client_signs_in(port):
    async def use():
        browsers = []

        async def openURL(url):
            browsers.append(asyncio.create_task(asyncio.to_thread(comeBack, url)))

        url, auth = f"http://127.0.0.1:{port}/mcp", BrowserAuth("Python", open_url=openURL)
        async with (
            httpx2.AsyncClient(auth=auth) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            results = [await client.call_tool(each) for each in ("whoami", "purge")]
        await asyncio.gather(*browsers)
        return [each.content[0].text for each in results]

    assert runAsyncio(use()) == [ANN, "purged"]


def test_the_official_typescript_client_signs_in_and_refreshes(port, tmp_path):
    person = [sys.executable, "-m", "tests.signin.programs"]
    said = runNode("official.mjs", tmp_path, f"http://127.0.0.1:{port}/mcp", *person)
    assert said == [ANN, "purged"]


def test_chromium_goes_through_consent_and_the_error_pages(port, tmp_path):
    """MCP_SCREENSHOTS names a folder for pictures of them."""
    hostPort, hosted = freePort(), "https://claude.ai/api/mcp/auth_callback"
    client = register(port, back := f"http://127.0.0.1:{hostPort}/callback")
    other = register(port, hosted)
    others = {
        "consent": (startOf(port, other, hosted), "Allow access?"),
        "unknown-app": (startOf(port, "unknown"), "This app is not known here"),
        "wrong-address": (startOf(port, other), "This request cannot be trusted"),
        "bad-request": (
            startOf(port, other, hosted, code_challenge=""),
            "The app's request is not valid",
        ),
        "spent": (f"http://127.0.0.1:{port}/sign-in/callback", "This sign-in cannot be finished"),
    }
    plan = {"executablePath": program("chromium-headless-shell"), "hostPort": hostPort}
    plan |= {"start": startOf(port, client, back), "others": others}
    plan |= {"screenshots": os.environ.get("MCP_SCREENSHOTS")}
    [arrived] = runNode("browser.mjs", tmp_path, PLAN=json.dumps(plan))
    assert nameAt(port, redeem(port, client, arrived)) == ANN


def test_sign_out_reaches_a_running_server(port, state):
    client = register(port, BACK)
    tokens = redeem(port, client, browse(startOf(port, client), "bob"))
    assert nameAt(port, tokens) == "bob@example.com"
    failed = signOut("bob@example.com", "--state", state, TWISTED_MCP_SECRET="f" * 64)
    assert failed.stderr.endswith("another secret; set TWISTED_MCP_SECRET to that one\n")
    done = signOut("bob@example.com", "--state", state)
    assert (done.returncode, done.stdout) == (0, "Ended 1 login of bob@example.com.\n")
    assert nameAt(port, tokens) == 401
    assert (state / "sign-in.sqlite").stat().st_mode & 0o77 == 0


def test_two_processes_share_each_step_through_redis(issuer, ports, tmp_path):
    first, second = ports[1], freePort()
    turns = cycle([first, second])
    with Redis(tmp_path, persistent=True) as redis:
        flags = [*ALLOW, "--redis", redis.url]
        with serving(issuer, first, *flags), serving(issuer, first, *flags, port=second):
            client = register(second, BACK)
            back = browse(
                startOf(first, client),
                route=lambda url: (
                    url.replace(f":{first}/sign", f":{next(turns)}/sign")
                    if url.startswith("http://127")
                    else url
                ),
            )
            tokens = redeem(second, client, back)
            pairs = [refresh(each, client, tokens) for each in (first, second)]
            assert [nameAt(second, pairs[0]), nameAt(first, pairs[1])] == [ANN, ANN]
            assert "example.com" not in redis.command("EVAL", EVERYTHING, 0)
            redis.kill()
            assert nameAt(first, tokens) == 503
            assert refresh(first, client, pairs[0])["error"] == "temporarily_unavailable"
            redis.start()
            waitFor(lambda: [nameAt(each, tokens) for each in (first, second)] == [ANN, ANN])
            assert signOut(ANN, "--redis", redis.url).returncode == 0
            assert [nameAt(each, tokens) for each in (first, second)] == [401, 401]


EVERYTHING = """
local found = redis.call('KEYS', '*sign-in:people:data')
return table.concat(redis.call('HGETALL', found[1]), ' ')
"""
