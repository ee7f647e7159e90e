"""Logging in, stepping up, refreshing and logging out, through the public API."""

import runpy
import socket
from urllib.parse import urlsplit

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.defer import CancelledError, Deferred, DeferredList, gatherResults
from twisted.web.server import Site

from tests.support.programs import ROOT, freePort, isListening
from twisted_mcp._async.once import Once
from twisted_mcp.client import (
    ClientCredentials,
    HTTPFailure,
    JWTBearer,
    LoginFailed,
    LoginRequired,
    OAuth,
    logout,
)

from .mocks import RESOURCE_PATH, follow, get, never, paste, pause, queryOf, slowTimers, until

SECRET = "s3cret +/:é"


def given(world):
    return {"issuer": world.issuer.origin, "clientId": "given", "clientSecret": SECRET}


def portOf(page):
    return urlsplit(queryOf(page)["redirect_uri"]).port


def start(coroutine):
    return Deferred.fromCoroutine(coroutine)


@pytest.mark.parametrize("browser", [follow, paste])
@ensureDeferred
async def test_a_login_serves_later_clients_with_no_further_request(world, browser):
    assert await world.call(browser=browser) == "read"
    [visit] = world.issuer.visits
    assert visit["resource"] == world.issuer.grants[0]["resource"] == world.server.url
    assert not isListening(urlsplit(visit["redirect_uri"]).port)
    world.issuer.heard.clear()
    world.server.url = world.server.url.replace("http", "HTTP")
    assert await world.call() == "read"
    assert world.issuer.heard == []


@ensureDeferred
async def test_with_no_browser_it_fails_at_once_and_writes_nothing(world):
    with pytest.raises(LoginRequired, match="needs a login"):
        await world.call()
    assert world.issuer.registrations == []
    assert not world.folder.exists()


@ensureDeferred
async def test_a_running_client_takes_up_a_login_that_is_made_later(world):
    world.server.open = {"server/discover", "tools/list", "ping"}
    async with await world.connect(world.oauth()) as client:
        with pytest.raises(LoginRequired):
            await client.call("read")
        await world.login(scopes="read")
        assert (await client.call("read")).text == "read"
    async with await world.connect(world.oauth()) as client:
        assert client.instructions == "read"


@pytest.mark.parametrize("browser", [None, follow])
@ensureDeferred
async def test_a_server_with_no_issuer_gives_its_own401(world, browser):
    del world.server.routes[RESOURCE_PATH]
    with pytest.raises(HTTPFailure, match="HTTP 401"):
        await world.call(browser=browser)
    with pytest.raises(LoginFailed, match=f"missing from .*{RESOURCE_PATH}.*a proxy"):
        await world.login()


@ensureDeferred
async def test_a_slow_person_uses_up_no_timeout(world):
    async def slowly(page):
        await pause(0)
        world.reactor.ahead += 230
        clock.advance(230)
        await follow(page)

    clock, oauth = slowTimers(world), world.oauth(browser=slowly)
    async with await world.connect(oauth, timeout=200, probeTimeout=100) as client:
        assert (await client.call("write")).text == "read write"
    assert not any("initialize" in each for each in world.server.heard)


@ensureDeferred
async def test_many_calls_share_one_step_up_which_keeps_the_earlier_scopes(world):
    async with await world.connect(world.oauth(browser=follow)) as client:
        replies = await gatherResults([client.call("write") for _ in range(20)])
    assert {reply.text for reply in replies} == {"read write"}
    assert [each["scope"] for each in world.issuer.visits] == ["read", "read write"]


@ensureDeferred
async def test_a_step_up_with_no_browser_names_the_scopes(world):
    await world.login()
    with pytest.raises(LoginRequired) as raised:
        await world.call("write")
    assert raised.value.scopes == ("write",)
    assert "withheld" not in str(raised.value)
    assert await world.call() == "read"


@ensureDeferred
async def test_a_scope_that_the_last_login_was_refused_is_named_as_withheld(world):
    world.issuer.withheld = {"write"}
    await world.login(scopes="read write")
    with pytest.raises(LoginRequired, match="its issuer withheld write, so"):
        await world.call("write")


@ensureDeferred
async def test_a_scope_that_is_withheld_is_asked_for_once(world):
    world.issuer.withheld = {"write"}
    async with await world.connect(world.oauth(browser=follow)) as client:
        for _ in range(3):
            with pytest.raises(HTTPFailure, match="403"):
                await client.call("write")
    assert len(world.issuer.visits) == 2
    world.issuer.withheld = set()
    assert await world.call("write", browser=follow) == "read write"


@ensureDeferred
async def test_a_refusal_in_the_browser_ends_the_attempt(world):
    pages = []

    def deny(page):
        pages.append(page)
        return f"/?error=access_denied&state={queryOf(page)['state']}&iss={world.issuer.origin}"

    with pytest.raises(LoginFailed, match="access_denied"):
        await world.call(browser=deny)
    assert len(pages) == 1


@ensureDeferred
async def test_a_server_that_refuses_every_token_causes_one_login(world):
    world.issuer.reply["access_token"] = "unknown-to-the-server"
    with pytest.raises(LoginFailed, match="had just given"):
        await world.call(browser=follow)
    assert world.issuer.grantTypes == ["authorization_code"]


@ensureDeferred
async def test_clients_that_start_together_open_one_browser(world):
    calls = [start(world.call(browser=follow)) for _ in range(4)]
    assert await gatherResults(calls) == ["read"] * 4
    assert len(world.issuer.visits) == len(world.issuer.registrations) == 1


@pytest.mark.parametrize("isForeseen", [True, False])
@ensureDeferred
async def test_clients_share_one_refresh(world, isForeseen):
    await world.login()
    world.issuer.access.clear()
    world.reactor.ahead = 3590 if isForeseen else 0
    assert await gatherResults([start(world.call()) for _ in range(4)]) == ["read"] * 4
    assert world.issuer.grantTypes == ["authorization_code", "refresh_token"]
    assert world.issuer.grants[1]["resource"] == world.server.url


@ensureDeferred
async def test_a_refresh_does_not_wait_for_anothers_browser(world):
    await world.login()
    pages = []
    waiting = world.login(browser=pages.append)
    await until(lambda: pages)
    world.reactor.ahead = 4000
    assert await world.call() == "read"
    waiting.cancel()
    with pytest.raises(CancelledError):
        await waiting
    assert not isListening(portOf(pages[0]))


@ensureDeferred
async def test_a_cancelled_call_does_not_lose_the_new_refresh_token(world):
    await world.login()
    client = await world.connect(world.oauth())
    world.reactor.ahead, world.issuer.gate = 4000, Once()
    call = client.tools()
    await until(lambda: len(world.issuer.grants) == 2)
    call.cancel()
    closing = client.close()
    await pause(0.05)
    world.issuer.gate.fire(None)
    await DeferredList([call, closing], consumeErrors=True)
    world.reactor.ahead = 8000
    assert await world.call() == "read"


@pytest.mark.parametrize("answer", [(503, {}), (404, {"error": "Not Found"})])
@ensureDeferred
async def test_an_issuer_that_is_down_costs_no_login(world, answer):
    await world.login()
    working, world.issuer.routes["/token"] = world.issuer.routes["/token"], lambda *_: answer
    world.reactor.ahead = 3590
    assert await world.call() == "read"
    world.reactor.ahead = 4000
    world.issuer.access.clear()
    with pytest.raises(LoginFailed, match=f"HTTP {answer[0]}"):
        await world.call(browser=follow)
    world.issuer.routes["/token"] = working
    assert await world.call() == "read"
    assert len(world.issuer.visits) == 1


@ensureDeferred
async def test_a_refused_refresh_leads_to_the_browser_with_the_same_client_and_scopes(world):
    await world.login(scopes=["write"])
    world.issuer.refresh.clear()
    world.reactor.ahead = 4000
    assert await world.call(browser=follow) == "read write"
    assert len(world.issuer.registrations) == 1


@ensureDeferred
async def test_a_refresh_token_is_kept_if_no_new_one_comes(world):
    await world.login()
    [kept] = world.issuer.refresh
    world.issuer.reply["refresh_token"] = None
    for world.reactor.ahead in (4000, 8000):
        world.issuer.refresh[kept] = {"read"}
        assert await world.call() == "read"


@ensureDeferred
async def test_a_forgotten_client_registers_again(world):
    await world.login()
    world.issuer.clients.clear()
    world.reactor.ahead = 4000
    assert await world.call(browser=follow) == "read"
    assert len(world.issuer.registrations) == 2


@ensureDeferred
async def test_an_unfinished_login_registers_again(world):
    await world.login()
    with pytest.raises(LoginFailed, match="not finished in the browser"):
        await world.login(browser=never, timeout=0.1)
    assert await world.call() == "read"
    await world.login()
    assert len(world.issuer.registrations) == 2


@ensureDeferred
async def test_a_busy_port_is_replaced(world):
    await world.login()
    first = world.issuer.visits[0]["redirect_uri"]
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        await world.login()
    assert world.issuer.registrations[1]["redirect_uris"] != [first]


@ensureDeferred
async def test_a_fixed_redirect_url_is_kept_and_if_busy_takes_only_a_paste(world):
    port = freePort()
    await world.login(redirectURL=(url := f"http://localhost:{port}/back"), **given(world))
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(LoginFailed, match=f"port {port} cannot be used"):
            await world.call("write", browser=lambda page: None)
        assert await world.call("write", browser=paste) == "read write"
    assert {(e["redirect_uri"], e["client_id"]) for e in world.issuer.visits} == {(url, "given")}


@ensureDeferred
async def test_a_stray_request_does_not_end_the_login(world):
    statuses = []

    async def browser(page):
        for query in ("", "code=x&state=guess", "error=access_denied"):
            statuses.append((await get(f"{queryOf(page)['redirect_uri']}?{query}")).code)
        await follow(page)

    assert await world.call(browser=browser) == "read"
    assert statuses == [400] * 3


@ensureDeferred
async def test_a_service_has_its_own_redirect_url(world):
    assert await world.call(browser=paste, redirectURL="https://app.example.com/back") == "read"
    assert world.issuer.registrations[0]["application_type"] == "web"


@pytest.mark.parametrize("route", [None, lambda *_: (403, {})])
@ensureDeferred
async def test_an_issuer_that_registers_nobody_says_what_to_do(world, route):
    if route is None:
        del world.issuer.metadata["registration_endpoint"]
    world.issuer.routes["/registration"] = route
    with pytest.raises(LoginFailed, match="clientId="):
        await world.call(browser=never)


@pytest.mark.parametrize(("resource", "sent"), [("api://app", "api://app"), (False, None)])
@ensureDeferred
async def test_the_resource_can_be_replaced_or_left_out_for_good(world, resource, sent):
    await world.login(resource=resource)
    world.reactor.ahead = 4000
    await world.call("write", browser=follow)
    assert {e.get("resource") for e in world.issuer.visits + world.issuer.grants} == {sent}


@ensureDeferred
async def test_a_machine_keeps_its_tokens_in_memory_steps_up_and_renews(world, monkeypatch):
    await world.login(scopes="admin")
    monkeypatch.setenv("TWISTED_MCP_LOGINS", str(world.folder))
    async with await world.connect(OAuth(grant=ClientCredentials(), **given(world))) as client:
        assert (await client.call("write")).text == "read write"
        world.reactor.ahead = 4000
        assert (await client.call("read")).text == "read write"
    assert world.issuer.grantTypes[1:] == ["client_credentials"] * 3
    assert await world.call() == "admin read"


@ensureDeferred
async def test_an_assertion_is_asked_for_each_time(world):
    grant = JWTBearer(iter(["first\n", "second\n"]).__next__)
    await world.call("write", grant=grant, **given(world))
    assert [each["assertion"] for each in world.issuer.grants] == ["first", "second"]


@ensureDeferred
async def test_a_changed_secret_replaces_the_stored_one(world):
    await world.login(**given(world))
    world.issuer.clients["given"]["client_secret"] = "new"
    world.reactor.ahead = 4000
    assert await world.call(**given(world) | {"clientSecret": "new"}) == "read"
    world.reactor.ahead = 8000
    assert await world.call(clientId="given") == "read"


@ensureDeferred
async def test_logout_forgets_and_revokes(world):
    await world.login()
    assert await logout(world.server.url + "/", world.oauth()) is True
    assert world.issuer.revoked == [*world.issuer.refresh, *world.issuer.access]
    assert list(world.folder.glob("*.json")) == []
    assert await logout(world.server.url, world.oauth()) is False


@ensureDeferred
async def test_logout_forgets_even_if_it_cannot_revoke(world):
    await world.login()
    await world.issuer.port.stopListening()
    with pytest.raises(LoginFailed, match="forgotten, but"):
        await logout(world.server.url, world.oauth())
    assert list(world.folder.glob("*.json")) == []


@ensureDeferred
async def test_scopes_in_the_options_are_asked_for_though_there_is_a_login(world):
    await world.login()
    with pytest.raises(LoginRequired):
        await world.call(scopes="write")
    assert await world.call(scopes="write", browser=follow) == "read write"
    assert await world.call(scopes="write") == "read write"


@ensureDeferred
async def test_closing_a_client_ends_its_login(world):
    await world.login()
    pages = []
    client = await world.connect(world.oauth(browser=pages.append))
    call = DeferredList([client.call("write")], consumeErrors=True)
    await until(lambda: pages)
    await client.close()
    assert not isListening(portOf(pages[0]))
    assert (await call)[0][0] is False
    assert await world.call("write", browser=follow) == "read write"


@ensureDeferred
async def test_following_a_task_does_not_ask_again_after_a_refusal(world):
    await world.login()
    pages, serve = [], world.server.routes["/mcp"]

    def startTask(request, body):
        status, reply, *headers = serve(request, body)
        if "tools/call" in body:
            reply["result"] = {"resultType": "task", "taskId": "t", "status": "working"}
            world.issuer.access.clear()
            world.issuer.refresh.clear()
        return status, reply, *headers

    def deny(page):
        pages.append(page)
        return f"/?error=access_denied&state={queryOf(page)['state']}&iss={world.issuer.origin}"

    world.server.routes["/mcp"] = startTask
    with pytest.raises(LoginFailed, match="access_denied"):
        await world.call(browser=deny)
    assert len(pages) == 1


@ensureDeferred
async def test_the_manuals_service_logs_its_user_in(world):
    sample = runpy.run_path(str(ROOT / "docs/examples/logins.py"))
    callback = sample["Callback"]()
    port = world.reactor.listenTCP(0, Site(callback), interface="127.0.0.1")

    async def show(page):
        query = (await paste(page)).partition("?")[2]
        await get(f"http://127.0.0.1:{port.getHost().port}/?{query}")

    callback.userOf = lambda request: "ann"
    oauth = sample["oauthFor"]("ann", rows := {}, callback, show)
    try:
        async with await world.connect(oauth) as client:
            assert (await client.call("write")).text == "read write"
    finally:
        await port.stopListening()
    assert list(rows) == [("ann", world.server.url)]
