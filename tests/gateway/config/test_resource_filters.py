"""A resource or a prompt that is left out is closed by every way in."""

import json
import sys

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor

from twisted_mcp import ProtocolError
from twisted_mcp._gateway.filters.byuri import URIFilter
from twisted_mcp.gateway import Upstream, upstreams
from twisted_mcp.testing import connect

from ..support import ERAS, HERE, PLAIN, mounted, textOf
from .hostfiles import save

LIBRARY = [sys.executable, "-S", str(HERE / "library.py")]
MENU, PAY = "notes://public/menu", "notes://private/pay"
CHOICES = {
    "allowing": {"resources": ["notes://public/*"], "prompts": ["greet*"]},
    "excluding": {"excludeResources": ["*://private/*"], "disabled_prompts": ["up_dismissal"]},
}
SPELLINGS = [
    *(PAY, f"{PAY}/", f"{PAY}?a", f"{PAY}#a", f" {PAY}", f"{PAY}.", PAY.upper()),
    *("notes://%70rivate/pay", "notes://%2570rivate/pay", "notes://private%2Fpay"),
    *("notes://private\\pay", "notes://private//pay", "notes://private/./pay"),
    *("notes:private/pay", "notes:///private/pay", "notes://pri\tvate/pay", f"{PAY};a"),
    *("notes://public@private/pay", "notes://private:80/pay", "notes://\uff50rivate/pay"),
    *(f"notes://public/{up}private/pay" for up in ("../", "%2e%2e/", "..%2F", "..\\", ".\t./")),
    *(f"notes://public/{up}private/pay" for up in ("%252E%252E/", "..;/", "?at=../", ".. /")),
    *("notes://up-1234.upstream/private/pay", f"{PAY}%00", "notes://%2525252570rivate/pay"),
]


def choosing(*patterns):
    return URIFilter.of(patterns, "up")


@pytest.mark.parametrize(
    "pattern",
    [
        *("notes://public/*", "notes://public*", "notes://public/{name}", MENU, "*/menu"),
        *("notes://{public,shared}/*", f"!{PAY}", "!notes://private/*", "!notes://private"),
        *("!notes://private/", "!*private*", "!notes://private/{id}", "!NOTES://Private/p*"),
        *("!*/pay", "!notes://{private,secret}/*", "!other://a, notes://private/*"),
    ],
)
def test_no_spelling_of_a_closed_uri_is_let_by(pattern):
    assert choosing(pattern).permits(MENU)
    assert list(filter(choosing(pattern).permits, SPELLINGS)) == []


@pytest.mark.parametrize(
    ("pattern", "permitted", "closed"),
    [
        ("file:///*.md", "file:///a/b.md", ["file:///key#.md", "file:///key%3F.md"]),
        ("file:///my notes/*", "file:///my%20notes/a..b", ["file:///My%20notes/a"]),
        ("!file:///etc/*", "file:///etcetera", ["file://localhost/etc/a", "file:/etc/"]),
        ("!*.key", "file:///a.keys", ["file:///a.KEY?b", "file:///a%3Fb.key"]),
        ("notes://{id}", "notes://a", ["notes://a/b", "notes://a%2Fb"]),
        ("db://t?id=[1]", "db://t?id=[1]", ["db://tXid=1", "db://t?id=2"]),
        ("!db://t?id=1", "db://t?id=2", ["db://t?a=b&id=1", "db://t?id=%31"]),
        ("!*secret*", "db://t?id=2", ["db://t?id=secret"]),
        ("!db://t{?a,b}", "db://u", ["db://t", "db://t?a=1"]),
    ],
)
def test_what_a_pattern_covers(pattern, permitted, closed):
    assert list(filter(choosing(pattern).permits, [permitted, *closed])) == [permitted]


def test_an_empty_list_offers_nothing_and_no_list_everything():
    assert not choosing().permits(MENU)
    assert all(map(URIFilter.of(None, "up").permits, SPELLINGS))


def test_a_link_to_the_web_stays_unless_the_filter_speaks_of_the_web():
    page = "https://a.example/page"
    assert choosing("notes://*").permitsLink(page)
    assert not choosing("https://b.example/*").permitsLink(page)
    assert not choosing("!https://a.example").permitsLink(page)


def test_a_pattern_that_can_match_no_uri_is_a_mistake():
    with pytest.raises(ValueError, match='"private/\\*" can match no resource'):
        Upstream("up", ["a"], resources=["!private/*"])
    with pytest.raises(TypeError, match="prompts must be a list"):
        Upstream("up", ["a"], prompts={"dismissal": False})


def completing(client, variable="path", **reference):
    params = {"ref": reference, "argument": {"name": variable, "value": ""}}
    return client.request("completion/complete", params)


@pytest.mark.parametrize(("choice", "revision"), list(zip(CHOICES, ERAS, strict=True)))
@ensureDeferred
async def test_every_way_in_is_closed(tmp_path, choice, revision):
    entry = {"command": LIBRARY, **CHOICES[choice]}
    toolset = upstreams(save(tmp_path, {"mcpServers": {"up": entry}}))
    async with connect(toolset, clock=reactor, revision=revision) as client:
        # The first come before the upstream has listed anything.
        for uri in [*SPELLINGS, "ui://private/view"]:
            with pytest.raises(ProtocolError, match="no such resource"):
                await client.request("resources/read", {"uri": uri})
        for name in "up_dismissal", "dismissal":
            with pytest.raises(ProtocolError, match="unknown"):
                await client.request("prompts/get", {"name": name})
            with pytest.raises(ProtocolError, match="unknown"):
                await completing(client, type="ref/prompt", name=name)
        with pytest.raises(ProtocolError, match="unknown"):
            await completing(client, type="ref/resource", uri="notes://private/{id}")

        assert [each["uri"] for each in await client.resources()] == [MENU]
        assert [each["uriTemplate"] for each in await client.templates()] == ["notes://{+path}"]
        assert [each["name"] for each in await client.prompts()] == ["up_greeting"]
        completed = await completing(client, type="ref/resource", uri="notes://{+path}")
        assert completed["completion"] == {"values": ["public/menu"]}
        completed = await completing(client, "other", type="ref/resource", uri="notes://{+path}")
        assert completed["completion"] == {"values": []}
        results = [
            await client.request("tools/call", {"name": "up_link"}),
            await client.request("prompts/get", {"name": "up_greeting"}),
            await client.request("resources/read", {"uri": MENU}),
            await client.request("resources/read", {"uri": f"{MENU}/unlisted"}),
        ]
        assert all(MENU in json.dumps(each) for each in results)
        assert "//private" not in json.dumps([results, await client.tools()])

        await client.subscribe(lambda change: None, uris=[PAY, PAY.upper(), MENU])
        assert await textOf(client, "up_watched") == MENU


@ensureDeferred
async def test_a_server_that_is_listed_twice_has_each_entrys_filter(tmp_path):
    entries = {
        "all": {"command": LIBRARY, "prompts": []},
        "some": {"command": LIBRARY, **CHOICES["allowing"]},
    }
    toolset = upstreams(save(tmp_path, {"mcpServers": entries}))
    async with connect(toolset, clock=reactor) as client:
        assert [each["name"] for each in await client.prompts()] == ["some_greeting"]
        uris = [each["uri"] for each in await client.resources()]
        assert sorted(each.rpartition("/")[2] for each in uris) == ["menu", "menu", "pay"]
        for uri in uris:
            assert (await client.request("resources/read", {"uri": uri}))["contents"]
        completions = [
            (await completing(client, type="ref/resource", uri=uri))["completion"]["values"]
            for uri in [each["uriTemplate"] for each in await client.templates()]
            if uri.endswith("{+path}")
        ]
        assert sorted(completions) == [["public/menu"], ["public/menu", "private/pay"]]
        for tool, pays in ("all_link", True), ("some_link", False):
            result = await client.request("tools/call", {"name": tool})
            assert ("private/pay" in json.dumps(result)) == pays


def test_the_result_of_a_task_is_screened_too():
    [registry] = mounted(PLAIN, resources=[])._registry.mounts
    [lifecycle] = registry.extensions.values()
    task = {"taskId": "a", "result": {"content": [{"type": "resource_link", "uri": PAY}]}}
    lifecycle._terms.filters.screen(task, {})
    assert task["result"]["content"][0]["type"] == "text"
