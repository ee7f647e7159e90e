"""An upstream that has only the HTTP+SSE transport of 2024, on the official SDK 1.x."""

import json

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor

from twisted_mcp.client import OAuth, login
from twisted_mcp.gateway import upstreams
from twisted_mcp.testing import connect

from ..client.oauth.mocks import Issuer, Reactor, follow
from ..support.programs import ROOT, freePort, peer, running
from .support import ERAS, namesOf, textOf, until


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_it_is_reached_with_a_login_whatever_its_type_and_after_a_restart(
    revision, tmp_path, monkeypatch
):
    monkeypatch.setenv("TWISTED_MCP_LOGINS", str(tmp_path / "logins"))
    port, issuer = freePort(), Issuer(Reactor())
    # The SDK ends an issuer's URL with a slash.
    issuer.metadata["issuer"] += "/"
    issuer.origin += "/"
    script = str(ROOT / "tests/peers/client_sse_server.py")
    command = [peer("mcp1/bin/python"), script, str(port), issuer.origin]
    url = f"http://127.0.0.1:{port}/sse"
    entries = {"plain": {"url": url}, "typed": {"type": "sse", "url": url}}
    (file := tmp_path / "servers.json").write_text(json.dumps({"mcpServers": entries}))

    async def listsBoth():
        return {"plain_add", "typed_add"} <= set(await namesOf(client))

    async def hasNoWaiters():
        return await textOf(client, "typed_waiters") == "0"

    async def adds():
        call = {"name": "plain_add", "arguments": {"a": 1, "b": 2}}
        return (await client.request("tools/call", call)).get("structuredContent") == {"result": 3}

    try:
        with running(command, port) as first:
            await login(url, OAuth(browser=follow))
            options = {"clock": reactor, "revision": revision, "answers": lambda _: {"name": "Ann"}}
            async with connect(upstreams(file), **options) as client:
                await until(listsBoth)
                for key in entries:
                    assert await textOf(client, f"{key}_add", a=20, b=22) == "42"
                    assert await textOf(client, f"{key}_ask") == "Ann"

                reports = []
                waiting = client.call("typed_wait", progress=reports.append)
                await until(lambda: reports)
                waiting.addErrback(lambda _: None).cancel()
                await until(hasNoWaiters)

                first.kill()
                first.wait()
                with running(command, port):
                    await until(adds)
        assert len(issuer.visits) == 1
    finally:
        await issuer.port.stopListening()
