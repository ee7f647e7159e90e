"""A stored login, when its issuer, its server or the options have changed since it was made."""

import pytest
from pytest_twisted import ensureDeferred

from twisted_mcp.client import LoginFailed, logout

from .mocks import Issuer, follow
from .test_flow import given


def expire(world):
    world.issuer.access.clear()
    world.reactor.ahead += 4000


@ensureDeferred
async def test_aTokenEndpointThatHasMovedIsFoundAgain(world):
    await world.login()
    world.issuer.routes["/moved"] = world.issuer.routes.pop("/token")
    world.issuer.metadata["token_endpoint"] = f"{world.issuer.origin}/moved"
    expire(world)
    assert await world.call() == "read"


@ensureDeferred
async def test_anIssuerThatIsGoneDoesNotHideItsSuccessor(world):
    await world.login()
    await world.issuer.port.stopListening()
    world.server.trust(world.add(Issuer))
    expire(world)
    assert await world.call(browser=follow) == "read"


@ensureDeferred
async def test_aServerThatIsNowOnOurOwnNetworkKeepsItsLogin(world):
    await world.login()
    [record] = world.folder.glob("*.json")
    assert '"reach":2' in record.read_text()
    record.write_text(record.read_text().replace('"reach":2', '"reach":0'))
    expire(world)
    assert await world.call() == "read"


@ensureDeferred
async def test_aMistypedSecretIsAnError_andCostsNoLogin(world):
    await world.login(**given(world))
    expire(world)
    with pytest.raises(LoginFailed, match="invalid_client"):
        await world.call(**given(world) | {"clientSecret": "mistyped"})
    assert await world.call() == "read"


@ensureDeferred
async def test_aServerThatComesToDemandDPoPGetsALoginWithAKey(world):
    await world.login()
    world.server.metadata["dpop_bound_access_tokens_required"] = True
    world.issuer.access.clear()
    await world.call(browser=follow)
    assert "b'dpop'" in world.issuer.heard[-1]


@ensureDeferred
async def test_aServerWithoutDPoPIsNamedAsTheCause(world):
    world.issuer.reply["token_type"] = "DPoP"
    with pytest.raises(LoginFailed, match="may not take DPoP"):
        await world.call(browser=follow, dpop=True)


@ensureDeferred
async def test_aSlashTooManyOnTheIssuerHasARemedy(world):
    world.server.metadata["authorization_servers"] = [f"{world.issuer.origin}/"]
    with pytest.raises(LoginFailed, match="with issuer="):
        await world.call(browser=follow)
    assert await world.call(browser=follow, issuer=world.issuer.origin) == "read"


@pytest.mark.parametrize("change", ["issuer", "logout"])
@ensureDeferred
async def test_aRunningClientStepsUpAgain_onceItsLoginIsReplaced(world, change):
    async with await world.connect(world.oauth(browser=follow)) as client:
        await client.call("write")
        if change == "issuer":
            world.server.trust(world.add(Issuer))
        else:
            await logout(world.server.url, world.oauth())
            world.issuer.access.clear()
        assert (await client.call("read")).text == "read"
        assert (await client.call("write")).text == "read write"
