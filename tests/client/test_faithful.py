"""A server's words and waits reach the user, and whatever a server of ours sends is taken."""

import json
from base64 import urlsafe_b64encode
from contextlib import asynccontextmanager

import pytest
from pytest_twisted import ensureDeferred

from tests.command.running import run
from tests.gateway.support import ERAS
from twisted_mcp import Audio, Call, Embedded, Image, Link, ProtocolError, Server, Text, Toolset
from twisted_mcp._client.retryafter import retryAfterIn
from twisted_mcp._gateway.upstream import SoleUpstream
from twisted_mcp.client import BadReply, HTTPFailure, Reply, ToolFailed, connect
from twisted_mcp.gateway import Upstream
from twisted_mcp.skills import skillsIn
from twisted_mcp.testing import connect as inMemory
from twisted_mcp.web import HTTPService, MCPResource

from ..support.programs import freePort
from .scripted import DISCOVERED
from .test_http import mock as mock
from .test_http import respond

WORDS = "Le café est fermé. " * 30 + "See the rota."
DATE = "Wed, 21 Oct 2015 07:28:0%d GMT"


def refusing(status, document, wait=None):
    """A `document` that has an id is given the request's."""

    def handle(request, message):
        if wait is not None:
            request.setHeader("retry-after", wait)
        if isinstance(document, bytes):
            return respond(request, status, document, "text/html; charset=ISO-8859-1")
        if isinstance(document, str):
            return respond(request, status, document.encode(), "text/plain")
        named = {"jsonrpc": "2.0", "id": message["id"]} if "id" in document else {}
        return respond(request, status, json.dumps(document | named).encode())

    return handle


def named(**error):
    return {"id": 0, "error": error}


# What the server answers; what the client raises; the code, if any, that a gateway gives.
REFUSALS = {
    "text": (refusing(429, WORDS, "7"), HTTPFailure, -31002),
    "json": (refusing(429, {"detail": [WORDS]}, "7"), HTTPFailure, -31002),
    "unavailable": (refusing(503, WORDS, "7"), HTTPFailure, None),
    "busy": (
        refusing(503, {"error": {"code": -31001, "message": WORDS}}, "7"),
        HTTPFailure,
        -31001,
    ),
    "reply": (refusing(429, named(code=-32000, message=WORDS), "7"), ProtocolError, -32000),
    "code as text": (refusing(429, named(code="-5", message=WORDS), "7"), ProtocolError, -5),
    "null wait": (
        refusing(429, named(code=1, message=WORDS, data={"retryAfter": None}), "7"),
        ProtocolError,
        1,
    ),
    "latin-1": (refusing(429, WORDS.encode("latin-1"), "7"), HTTPFailure, -31002),
    "payment": (refusing(402, {"error": {"reason": WORDS}}), HTTPFailure, None),
    "data": (
        refusing(500, {"error": {"code": 1, "message": "", "data": WORDS}}),
        HTTPFailure,
        None,
    ),
    "no code": (refusing(200, named(message=WORDS)), BadReply, None),
    "only text": (refusing(200, {"id": 0, "error": WORDS}), BadReply, None),
    "object": (refusing(200, named(code=3, message={"fr": WORDS})), ProtocolError, 3),
}
WITH_WAIT = list(REFUSALS)[:8]


@asynccontextmanager
async def through(upstream, **options):
    from twisted.internet import reactor

    server = Server(upstream, reactor=reactor)
    try:
        async with inMemory(server, **options) as client:
            yield client
    finally:
        await server.close()


def gatewayTo(url):
    return through(Upstream("up", url))


@pytest.mark.parametrize("name", REFUSALS)
@ensureDeferred
async def test_a_refusal_keeps_its_words_and_its_wait_on_every_way(mock, name):
    mock.handlers["tools/call"], kind, code = REFUSALS[name]
    wait = 7 if name in WITH_WAIT else None
    async with await connect(mock.url) as client:
        with pytest.raises(kind) as raised:
            await client.call("t")
    assert WORDS in str(raised.value)
    assert getattr(raised.value, "retryAfter", None) == wait

    ran = await run("call", "t", mock.url)
    assert WORDS in ran.stderr and ("a wait of 7 s" in ran.stderr) == bool(wait)

    async with gatewayTo(mock.url + "?key=of-the-gateways-own") as client:
        with pytest.raises(ProtocolError if code else ToolFailed) as raised:
            await client.call("t")
    said = str(raised.value)
    assert WORDS in said and "127.0.0.1" not in said
    if code:
        assert (raised.value.code, raised.value.retryAfter) == (code, wait)
    else:
        assert ("a wait of 7 s" in said) == bool(wait)
    assert len(mock.requests("tools/call")) == 3


@pytest.mark.parametrize("data", [{"retryAfter": True}, {"retryAfter": "soon"}, "soon"])
@ensureDeferred
async def test_a_wait_that_would_displace_an_errors_data_is_passed_on_in_words(mock, data):
    mock.handlers["tools/call"] = refusing(429, named(code=1, message="no", data=data), "7")
    async with gatewayTo(mock.url) as client:
        with pytest.raises(ProtocolError, match="a wait of 7 s") as raised:
            await client.call("t")
    assert raised.value.data == data


@ensureDeferred
async def test_a_gateway_keeps_to_itself_what_is_said_of_its_own_token(mock):
    mock.handlers["tools/call"] = refusing(401, "the key sk-ab...yz has expired")
    async with gatewayTo(mock.url) as client:
        with pytest.raises(ToolFailed, match="the gateway's log says why"):
            await client.call("t")


@ensureDeferred
async def test_the_command_shows_an_errors_data_and_the_lists_that_did_not_fail(mock):
    error = named(code=1, message="ask with timeout=5", data={"field": "é"})
    mock.handlers["prompts/list"] = refusing(200, {"id": 0, "result": {"prompts": 1}})
    mock.handlers["tools/call"] = refusing(200, error)
    ran = await run("call", "t", mock.url)
    assert ran.stderr == 'twisted-mcp: ask with timeout=5 (error 1)\nIts data: {"field":"é"}\n'
    ran = await run("list", mock.url)
    assert "  t()" in ran.stdout and '"prompts"' in ran.stderr and ran.returncode == 3
    ran = await run("list", "--max-message-bytes", "10", mock.url)
    assert "raise --max-message-bytes" in ran.stderr


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize(("version", "shown"), [("3.1 beta", "3.1 beta"), (2, "2")])
@ensureDeferred
async def test_a_bridge_is_known_as_its_server_is(mock, revision, version, shown):
    info = {"name": "café", "title": "Le Café", "icons": [{"src": "data:,"}], "websiteUrl": "a:b"}
    hello = {"serverInfo": info | {"version": version}, "instructions": WORDS}
    mock.handlers["server/discover"] = refusing(200, {"id": 0, "result": DISCOVERED | hello})
    async with through(SoleUpstream("bridged", mock.url, True), revision=revision) as client:
        await client.tools()
        assert (client.info, client.instructions) == (info | {"version": shown}, WORDS)


@pytest.mark.parametrize("status", [429, 500, 503])
@ensureDeferred
async def test_connecting_does_not_ask_again_before_the_wait_is_over(mock, status):
    mock.handlers["server/discover"] = refusing(status, "later", "60")
    with pytest.raises(HTTPFailure, match="a wait of 60 s"):
        await connect(mock.url)
    assert len(mock.seen) == 1


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        *[("0", 0), (" 120 ", 120), ("1.5", 1.5), ("3, 3", 3), (DATE % 9, 4), (DATE % 1, 0)],
        *[(each, None) for each in ("", "-1", "soon", "inf", "9" * 5000, "1 Jan 99999 00:00")],
    ],
    ids=range(12),
)
def test_a_wait_is_read_in_each_form(given, seconds):
    assert retryAfterIn({"retry-after": given, "date": DATE % 5}) == seconds


def test_base64_is_read_without_padding_and_in_either_alphabet():
    data = b"\xfb\xff\xfe\xff"
    block = {"type": "image", "mimeType": "image/png"}
    block["data"] = urlsafe_b64encode(data).decode().rstrip("=")
    assert Reply({"content": [block]}).content == [Image(data, "image/png")]


def test_a_tool_that_fails_with_only_a_structure_is_quoted():
    assert str(ToolFailed(Reply({"structuredContent": {"why": "no"}}))) == '{"why":"no"}'


KINDS = [
    Text(""),
    Image(b"\xff", "image/png"),
    Audio(b"", "audio/wav"),
    Embedded("a://b", b"\0", "application/zip"),
    Link("a://c", name="c", size=0),
]
DEEP = json.loads("[" * 200 + "]" * 200)


def generous(folder):
    tools = Toolset()
    head = "---\nname: big\ndescription: Big.\n---\n"
    (folder / "SKILL.md").write_text(head)
    (folder / "data").write_bytes(bytes(2**24 - len(head)))
    tools.mount(skillsIn(folder))
    tools.tool(lambda: KINDS, name="kinds")
    tools.tool(lambda: {"deep": DEEP, "huge": 10**400}, name="odd")

    @tools.tool
    def refuse() -> str:
        raise ProtocolError(-32602, "no", {"rows": "x" * 2**21})

    @tools.tool
    async def quiz(call: Call) -> int:
        return sum([await call.ask(f"{number}?") for number in range(100)])

    return tools


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_the_most_that_a_server_of_ours_sends_is_taken_by_default(revision, tmp_path):
    port = freePort()
    resource = MCPResource(Server(generous(tmp_path)))
    service = HTTPService(resource, f"tcp:{port}:interface=127.0.0.1")
    service.startService()
    try:
        url = f"http://127.0.0.1:{port}/mcp"
        async with await connect(url, revision=revision, elicit=lambda _: True) as client:
            [skill] = await client.skills()
            assert len((await client.readSkill(skill, "data")).data) > 2**24 - 100
            assert (await client.call("kinds")).content == KINDS
            assert json.loads((await client.call("odd")).text) == {"deep": DEEP, "huge": 10**400}
            assert (await client.call("quiz")).value == 100
            with pytest.raises(ProtocolError) as raised:
                await client.call("refuse")
            assert raised.value.data == {"rows": "x" * 2**21}
    finally:
        await service.stopService()
