"""The reference filesystem server asks for roots as it starts, and keeps them."""

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.internet.defer import gatherResults

from twisted_mcp import Server
from twisted_mcp.testing import connect

from ..support.programs import peer
from .support import ERAS, PLAIN, mounted, textOf

ALLOWED = "up_list_allowed_directories"


@pytest.fixture
def filesystem():
    script = peer("js/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
    return [peer("node/bin/node"), script]


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr("twisted_mcp._gateway.roots._APPLYING_SECONDS", 0.5)
    made = [tmp_path / name for name in ("first", "second", "third")]
    for each in made:
        each.mkdir()
    return [str(each) for each in made]


def listed(reply):
    return reply.text.splitlines()[1:]


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_each_call_has_its_caller_s_roots_as_they_are_now(filesystem, folders, revision):
    server, [first, second, third] = (
        Server(mounted(filesystem, shared=False), reactor=reactor),
        folders,
    )
    roots = [first]
    ann = connect(server, caller="ann", revision=revision, roots=lambda: roots)
    bob = connect(server, caller="bob", revision=revision, roots=[third])
    replies = await gatherResults([each.call(ALLOWED) for each in (ann, ann, bob)])
    assert list(map(listed, replies)) == [[first], [first], [third]]
    roots = [second]
    assert listed(await ann.call(ALLOWED)) == [second]
    await server.close()


@pytest.mark.parametrize("shared", [True, False])
@ensureDeferred
async def test_it_has_its_own_folders_if_it_is_shared_or_the_client_has_none(
    filesystem, folders, shared
):
    upstream = mounted([*filesystem, folders[0]], shared=shared)
    async with connect(upstream, clock=reactor, roots=folders[1:] if shared else None) as client:
        assert listed(await client.call(ALLOWED)) == folders[:1]


@ensureDeferred
async def test_the_client_is_not_asked_for_an_upstream_that_keeps_no_roots():
    asked = []
    options = {"clock": reactor, "roots": lambda: asked.append(1) or []}
    async with connect(mounted(PLAIN, shared=False), **options) as client:
        assert (await textOf(client, "up_release"), asked) == ("released", [])
