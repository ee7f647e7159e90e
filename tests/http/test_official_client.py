"""The official Python client: through nginx to the manual's service, and reading our errors."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager
from urllib.request import urlopen

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from ..support.loops import runAsyncio
from ..support.nginx import nginx
from ..support.programs import ROOT, TWISTD, environment, freePort, running
from .processes import bearer, command, connect, post, serving

TOKEN = "secret-of-ann-0123456789"
ERAS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
eras = pytest.mark.parametrize("mode", ERAS)
ADDED = """
server.allowUnauthenticated = True

def deferLater(reactor, seconds, usual=deferLater):
    if not os.path.exists("heard"):
        return usual(reactor, 0.02, deferLater, reactor, seconds)
    return usual(reactor, 0)
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The URL of the manual's service, behind nginx, and a file for which its pauses wait."""
    folder, port = tmp_path_factory.mktemp("shop"), freePort()
    source = (ROOT / "docs/examples/service.tac").read_text()
    (folder / "open.tac").write_text(source + ADDED)
    tac = [TWISTD, "--pidfile=", "-ny", "open.tac"]
    options = {"cwd": folder, "env": environment(SHOP_PORT=str(port)), "stdout": subprocess.PIPE}
    with running(tac, port, **options) as process, nginx(folder, [port]) as front:
        yield f"http://127.0.0.1:{front}/", folder / "heard"
        process.terminate()
        assert b"Traceback" not in process.communicate(timeout=30)[0]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server that needs a token, and has room for one small call."""
    tokens = tmp_path_factory.mktemp("strict") / "tokens"
    tokens.write_text(f"{TOKEN} ann")
    limits = ["--max-line-bytes", 5000, "--max-concurrent", 1, "--max-queued", 0]
    with serving("--token-file", tokens, *limits) as process:
        yield process


@eras
@pytest.mark.filterwarnings("ignore:resources/subscribe is removed")
def test_the_manuals_service_works_through_nginx_with_progress_first(mode, shop):
    async def use(url):
        updated, progress = asyncio.Event(), []

        async def onMessage(message):
            if getattr(message, "method", "") == "notifications/resources/updated":
                updated.set()

        async def onProgress(done, total, message):
            progress.append(message)
            # The tool goes on only now, so it would never end if nginx buffered.
            heard.touch()

        async with Client(url, mode=mode, message_handler=onMessage) as client:
            assert client.protocol_version == ERAS[mode]
            assert (await client.call_tool("stock", {"sku": "bolt"})).content[0].text == "40"
            result = await client.call_tool("stocktake", progress_callback=onProgress)
            assert not result.is_error
            assert progress == ["counting bolt", "counting nut"]
            if mode == "legacy":
                await client.subscribe_resource("shop://stock")
                await updated.wait()
            else:
                async with client.listen(resource_subscriptions=["shop://stock"]) as changes:
                    assert (await anext(aiter(changes))).uri == "shop://stock"

    home, heard = shop
    heard.unlink(missing_ok=True)
    assert urlopen(home).read() == b"The shop is open."
    runAsyncio(use(f"{home}mcp"))


async def reasonFor(call):
    with pytest.raises(MCPError) as raised:
        await call
    return str(raised.value)


@asynccontextmanager
async def clientOf(url, mode, **options):
    """Yields the client, and the HTTP client under it, whose headers a test can change."""
    async with (
        httpx2.AsyncClient(timeout=30, **options) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client, http


@eras
def test_it_shows_why_a_request_was_refused(mode, strict):
    async def use(process):
        async with clientOf(process.url, mode, headers=bearer(TOKEN)) as (client, http):
            assert "admin" in await reasonFor(client.call_tool("purge"))
            assert "nosuch" in await reasonFor(client.call_tool("nosuch"))
            large = client.call_tool("echo", {"text": "x" * 500_000})
            assert "--max-line-bytes" in await reasonFor(large)
            with connect(process.port) as occupying:
                slow = {"name": "slow", "arguments": {"seconds": 60}}
                occupied = post(occupying, "tools/call", slow, bearer(TOKEN))
                assert "busy" in await reasonFor(client.call_tool("whoami"))
                occupied.close()
            http.headers.update(bearer("wrong"))
            assert "token is not valid" in await reasonFor(client.call_tool("whoami"))
            http.headers["Host"] = "example.com"
            assert "--allow-host" in await reasonFor(client.call_tool("whoami"))

    runAsyncio(use(strict))


@eras
def test_it_shows_a_rate_limit(mode):
    async def use(url):
        async with Client(url, mode=mode) as client:
            await client.call_tool("whoami")
            assert "try again in" in await reasonFor(client.call_tool("whoami"))

    with serving(toolset="tests.http.toolset:rationed") as process:
        runAsyncio(use(process.url))


@eras
def test_it_shows_that_there_are_too_many_connections(mode):
    async def use(url):
        with pytest.raises(BaseException) as raised:
            async with Client(url, mode=mode):
                pass
        assert "maxConnections" in repr(raised.value)

    with (
        serving("--max-connections", 1) as process,
        socket.create_connection(("127.0.0.1", process.port), 30) as occupying,
    ):
        # An idle one would give way, so this one is sending a body.
        occupying.sendall(
            b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert b"100 Continue" in occupying.recv(100)
        runAsyncio(use(process.url))


def test_its_session_outlives_a_restart():
    port = freePort()

    def server():
        secret = environment(TWISTED_MCP_SECRET="the same secret in both lives")
        return running(command("--http", port), port, env=secret)

    async def use():
        with server() as first:
            async with Client(f"http://127.0.0.1:{port}/mcp", mode="legacy") as client:
                await client.call_tool("whoami")
                first.terminate()
                await asyncio.to_thread(first.wait)
                with server():
                    assert (await client.call_tool("whoami")).content[0].text == "nobody"

    runAsyncio(use())
