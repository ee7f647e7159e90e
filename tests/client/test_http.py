"""HTTP as it is met in the field: proxies, tokens, certificates, and servers that forget."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pytest_twisted import async_yield_fixture, ensureDeferred
from twisted.internet.defer import Deferred, gatherResults, maybeDeferred, succeed
from twisted.internet.ssl import PrivateCertificate, trustRootFromCertificates
from twisted.internet.task import deferLater
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Site
from zope.interface import directlyProvides, providedBy

from tests.http.processes import command
from tests.support.programs import environment, freePort, running
from twisted_mcp import ProtocolError
from twisted_mcp._client.calls import rounds
from twisted_mcp._client.http import posts, responses
from twisted_mcp._fetch.origin import Origin
from twisted_mcp._fetch.routes import Route
from twisted_mcp.client import BadReply, Disconnected, HTTPFailure, Notice, connect

from .scripted import DISCOVERED, initialized
from .waits import until

RESULTS = {
    "server/discover": DISCOVERED,
    "initialize": initialized(tools={"listChanged": True}),
    "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "ok"}]},
}


class Mock(Resource):
    """Answers plainly, unless `handlers` has a function for the MCP or the HTTP method."""

    isLeaf = True

    def __init__(self):
        super().__init__()
        self.handlers, self.seen, self.session = {}, [], "one"

    def render(self, request):
        message = json.loads(request.content.read() or "{}")
        method = message.get("method", request.method.decode())
        self.seen.append((method, request))
        if request.getHeader("mcp-session-id") not in (None, self.session):
            return respond(request, 404, b"")
        if method == "initialize":
            request.setHeader("mcp-session-id", self.session)
        return self.handlers.get(method, plain)(request, message)

    def requests(self, method):
        return [request for each, request in self.seen if each == method]


def respond(request, status, body, kind="application/json"):
    request.setResponseCode(status)
    request.setHeader("content-type", kind)
    return body


def reply(message):
    result = RESULTS.get(message["method"], {})
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


def plain(request, message):
    if "id" in message:
        return respond(request, 200, reply(message), "Application/JSON; charset=utf-8")
    return respond(request, 202 if message else 405, b"")


def stream(request, data):
    request.write(respond(request, 200, data, "text/event-stream"))
    return NOT_DONE_YET


@async_yield_fixture()
async def mock():
    from twisted.internet import reactor

    mock = Mock()
    port = reactor.listenTCP(0, Site(mock), interface="127.0.0.1")
    mock.url = f"http://127.0.0.1:{port.getHost().port}/mcp"
    yield mock
    await maybeDeferred(port.stopListening)


@ensureDeferred
async def test_a_proxys_error_page_gives_its_status_and_the_client_lives_on(mock):
    async with await connect(mock.url + "?key=secret") as client:
        page = b"<html>\n<h1>Bad \x1b[2JGateway</h1>"
        mock.handlers["tools/call"] = lambda request, _: respond(request, 502, page, "text/html")
        with pytest.raises(HTTPFailure, match=r"HTTP 502.*Bad \\u001b") as raised:
            await client.call("t")
        assert raised.value.status == 502
        assert "secret" not in str(raised.value)
        mock.handlers.clear()
        assert (await client.call("t")).text == "ok"


@pytest.mark.parametrize(
    ("status", "body", "kind", "error"),
    [
        (200, b"<html>Sign in</html>", "text/html", HTTPFailure),
        (202, b"", "text/plain", HTTPFailure),
        (200, b"{", "application/json", BadReply),
        (200, b'{"jsonrpc":"2.0","id":99,"result":{}}', "application/json", BadReply),
        (200, b" " * 5000, "application/json", BadReply),
        (200, b"data: " + b"x" * 5000, "text/event-stream", BadReply),
        (200, b": nothing\n\n", "text/event-stream", Disconnected),
        (400, b'{"error":{"code":-32021,"message":"no"}}', "application/json", ProtocolError),
    ],
    ids=range(8),
)
@ensureDeferred
async def test_a_response_with_no_reply_fails_its_call_at_once(mock, status, body, kind, error):
    mock.handlers["tools/call"] = lambda request, _: respond(request, status, body, kind)
    async with await connect(mock.url, maxMessageBytes=1000) as client:
        with pytest.raises(error):
            await client.call("t")


@pytest.mark.parametrize("status", [400, 404, 405, 500])
@ensureDeferred
async def test_any_refusal_of_the_probe_leads_to_the_handshake(mock, status):
    mock.handlers["server/discover"] = lambda request, _: respond(request, status, b"no")
    async with await connect(mock.url) as client:
        await client.call("t")
    [call] = mock.requests("tools/call")
    assert call.getHeader("mcp-protocol-version") == "2025-11-25"
    assert [each.getHeader("mcp-session-id") for each in mock.requests("DELETE")] == ["one"]


@ensureDeferred
async def test_a_forgotten_session_is_opened_again_once_with_its_subscriptions(mock):
    async with await connect(mock.url, revision="2025-11-25") as client:
        await client.subscribe(print, uris="item://1")
        await client.call("t")
        mock.session = "two"
        replies = await gatherResults([client.call("t") for _ in range(5)])
    assert [each.text for each in replies] == ["ok"] * 5
    assert len(mock.requests("initialize")) == 2
    assert mock.requests("resources/subscribe")[-1].getHeader("mcp-session-id") == "two"


@pytest.mark.parametrize("asks", ["before", "after", "never"])
@ensureDeferred
async def test_a_call_outlives_its_session_unless_it_needs_an_answer(mock, asks):
    def hold(request, message):
        held.append((request, message))
        return stream(request, question if asks == "before" else b":\n\n")

    held, asked, withdrawn = [], [], []
    question = b'data: {"jsonrpc": "2.0", "id": 0, "method": "roots/list"}\n\n'
    mock.handlers["tools/call"] = hold
    options = {"roots": lambda: asked.append(1) or Deferred(withdrawn.append)}
    async with await connect(mock.url, revision="2025-11-25", **options) as client:
        called = client.call("t")
        await until(lambda: asked if asks == "before" else held)
        mock.session = "two"
        await client.request("ping")
        [(request, message)] = held
        if asks == "never":
            request.write(b"data: %b\n\n" % reply(message))
            request.finish()
            assert (await called).text == "ok"
        else:
            if asks == "after":
                request.write(question)
            with pytest.raises(Disconnected, match="forgotten the session in which it asked"):
                await called
        assert len(asked) == len(withdrawn) == (asks == "before")


@ensureDeferred
async def test_a_call_fails_when_its_answer_finds_the_session_forgotten(mock):
    def roots():
        mock.session = "two"
        return []

    question = b'data: {"jsonrpc": "2.0", "id": 0, "method": "roots/list"}\n\n'
    mock.handlers["tools/call"] = lambda request, message: stream(request, question)
    async with await connect(mock.url, revision="2025-11-25", roots=roots, timeout=10) as client:
        with pytest.raises(Disconnected, match="forgotten the session in which it asked"):
            await client.call("t")


@ensureDeferred
async def test_an_answer_that_is_still_queued_is_not_sent_in_the_new_session(mock, monkeypatch):
    def hold(request, message):
        held.append(request)
        return NOT_DONE_YET

    def ask(request, message):
        ping = b'data: {"jsonrpc": "2.0", "id": %d, "method": "ping"}\n\n'
        events = ping % 0 + ping % 1 + b"data: %b\n\n" % reply(message)
        return respond(request, 200, events, responses.EVENTS)

    monkeypatch.setattr(posts, "_MAX_POSTS", 1)
    held = []
    mock.handlers |= {"tools/call": ask, "POST": hold}
    async with await connect(mock.url, revision="2025-11-25") as client:
        await client.call("t")
        await until(lambda: held)
        mock.session = "two"
        pinged = client.request("ping")
        await until(lambda: client._session.transport._sessionId == "two")
        del mock.handlers["POST"]
        held[0].finish()
        await pinged
    assert mock.requests("POST") == held


@ensureDeferred
async def test_the_listening_stream_is_resumed(mock):
    notices = []
    event = b'data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n'

    def get(request, _):
        if request.getHeader("last-event-id") == "7":
            return stream(request, event)
        return respond(request, 200, b"id: 7\nretry: 1\ndata:\n\n", "text/event-stream")

    mock.handlers["GET"] = get
    async with await connect(mock.url, revision="2025-11-25") as client:
        await client.subscribe(notices.append, tools=True)
        await until(lambda: notices)
    assert notices == [Notice("tools")]
    await until(lambda: mock.requests("GET")[-1]._disconnected)


class Watched:
    """The real reactor, which tells the timers set through it from those of other tests."""

    def __init__(self):
        from twisted.internet import reactor

        self._real, self._calls = reactor, []
        directlyProvides(self, providedBy(reactor))

    def __getattr__(self, name):
        return getattr(self._real, name)

    def callLater(self, *arguments, **keywords):
        self._calls.append(self._real.callLater(*arguments, **keywords))
        return self._calls[-1]

    def timersLeftBy(self, *modules):
        pending = [each.func for each in self._calls if each.active()]
        return [each for each in pending if getattr(each, "__module__", "").startswith(modules)]


@ensureDeferred
async def test_a_connection_whose_response_ends_after_the_close_is_not_kept(mock):
    mock.handlers["GET"] = lambda request, _: stream(request, b":\n\n")
    origin = Origin(reactor := Watched(), mock.url, {}, Route())
    response = await origin.request(b"GET", mock.url, {}, None, lambda method, url: {})
    await origin.close()
    mock.requests("GET")[0].finish()
    await origin.stream(response, lambda data: None)
    assert not reactor.timersLeftBy("twisted.web.client")


@ensureDeferred
async def test_a_stream_that_outstays_its_reply_is_dropped_and_no_timer_is_left(mock):
    mock.handlers["tools/call"] = lambda request, sent: stream(
        request, b"data:%s\n\n" % reply(sent)
    )
    async with await connect(mock.url, reactor=(reactor := Watched())) as client:
        assert (await client.call("t")).text == "ok"
        await client.tools()
    await until(lambda: mock.requests("tools/call")[0]._disconnected)
    assert not reactor.timersLeftBy("twisted_mcp", "twisted.web.client")


@ensureDeferred
async def test_a_task_outlasts_a_bad_gateway(mock, monkeypatch):
    monkeypatch.setattr(rounds, "_POLL", 0.01)
    task = {"resultType": "task", "taskId": "T", "status": "working"}
    monkeypatch.setitem(RESULTS, "tasks/get", {"status": "completed", "result": {"content": []}})
    monkeypatch.setitem(RESULTS, "tools/call", task)
    mock.handlers["tasks/get"] = lambda request, message: (
        plain(request, message)
        if len(mock.requests("tasks/get")) > 2
        else respond(request, 502, b"")
    )
    async with await connect(mock.url) as client:
        assert (await client.call("t")).content == []
    assert [each.getHeader("mcp-name") for each in mock.requests("tasks/get")] == ["T"] * 3


@ensureDeferred
async def test_a_session_forgotten_while_listening_is_opened_again(mock):
    mock.handlers["GET"] = lambda request, _: stream(request, b"retry: 1\n\n")
    async with await connect(mock.url, revision="2025-11-25") as client:
        await client.subscribe(print, uris="item://1")
        await until(lambda: mock.requests("GET"))
        mock.session = "two"
        mock.requests("GET")[0].finish()
        await until(lambda: len(mock.requests("resources/subscribe")) == 2)
    assert mock.requests("GET")[-1].getHeader("mcp-session-id") == "two"


@ensureDeferred
async def test_a_subscription_outlasts_a_restart_that_keeps_the_session():
    from twisted.internet import reactor

    port, notices = freePort(), []
    serve = command("--http", port, toolset="tests.client.toolset")
    variables = environment(TWISTED_MCP_SECRET="the same in both")

    async def isHeard():
        await client.call("touch", {"uri": "item://1"})
        return notices

    with running(serve, port, env=variables):
        client = await connect(f"http://127.0.0.1:{port}/mcp", revision="2025-11-25")
        await client.subscribe(notices.append, uris="item://1")
    # The reactor has yet to see that its idle connections have gone.
    await deferLater(reactor, 0.2)
    with running(serve, port, env=variables):
        async with client:
            await until(isHeard)
    assert notices[0] == Notice("updated", "item://1")


@pytest.mark.parametrize("status", [401, 503])
@ensureDeferred
async def test_a_subscription_fails_when_its_stream_stays_away_and_can_be_made_again(
    mock, monkeypatch, status
):
    monkeypatch.setattr(responses, "_RETRY", 0.002)
    event = b'data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n'
    mock.handlers["GET"] = lambda request, _: stream(request, b": hello\n\n")
    async with await connect(mock.url, revision="2025-11-25") as client:
        subscription = await client.subscribe(print, tools=True)
        mock.handlers["GET"] = lambda request, _: respond(request, status, b"")
        mock.requests("GET")[0].finish()
        with pytest.raises(Disconnected, match=f"no longer be heard.*HTTP {status}"):
            await subscription.whenClosed()
        mock.handlers["GET"], notices = lambda request, _: stream(request, event), []
        await client.subscribe(notices.append, tools=True)
        await until(lambda: notices)


@ensureDeferred
async def test_headers_are_fetched_again_after_a_mismatch(mock):
    field = {"type": "string", "x-mcp-header": "Zone"}
    changed = {"tools": [{"name": "t", "inputSchema": {"properties": {"z": field}}}]}

    def call(request, message):
        if request.getHeader("mcp-param-zone") == "a":
            return plain(request, message)
        return respond(request, 400, b'{"error":{"code":-32020,"message":"mismatch"}}')

    async with await connect(mock.url) as client:
        await client.tools()
        mock.handlers["tools/call"] = call
        mock.handlers["tools/list"] = lambda request, message: respond(
            request, 200, json.dumps({"id": message["id"], "result": changed}).encode()
        )
        assert (await client.call("t", {"z": "a"})).text == "ok"
        with pytest.raises(ProtocolError, match="mismatch"):
            await client.call("t", {"z": "b"})


@ensureDeferred
async def test_a_token_is_taken_as_it_is_pasted_or_from_a_callback(mock):
    tokens = iter("ab")
    for token in ("Bearer x\r\n", lambda: succeed(next(tokens))):
        async with await connect(mock.url, token=token, headers={"X-Team": " red"}) as client:
            await client.tools()
    sent = [request.getHeader("authorization") for _, request in mock.seen]
    assert sent == ["Bearer x", "Bearer x", "Bearer a", "Bearer b"]
    assert mock.seen[0][1].getHeader("x-team") == "red"


@ensureDeferred
async def test_a_challenge_is_passed_on(mock):
    def challenge(request, _):
        request.setHeader("WWW-Authenticate", 'Bearer scope="read"')
        return respond(request, 401, b"")

    mock.handlers = {"server/discover": challenge, "initialize": challenge}
    with pytest.raises(HTTPFailure, match="401; give a valid token") as raised:
        await connect(mock.url)
    assert raised.value.headers["www-authenticate"] == 'Bearer scope="read"'


@ensureDeferred
async def test_what_cannot_go_in_a_header_is_refused_without_being_shown(mock):
    for options in ({"token": "sec\r\nret"}, {"headers": {"A": "sec\nret"}}, {"token": " "}):
        with pytest.raises(ValueError) as raised:
            await connect(mock.url, **options)
        assert "sec" not in str(raised.value)
    assert mock.seen == []


@ensureDeferred
async def test_redirects_are_followed_only_within_the_origin(mock):
    def redirectingTo(location):
        def handle(request, message):
            if request.path == b"/mcp/":
                return plain(request, message)
            request.setHeader("location", location)
            return respond(request, 307, b"")

        return handle

    async with await connect(mock.url) as client:
        mock.handlers["tools/list"] = redirectingTo("/mcp/")
        assert await client.tools()
        mock.handlers["tools/list"] = redirectingTo(
            mock.url.replace("127.0.0.1", "localhost") + "/"
        )
        with pytest.raises(HTTPFailure, match=r"points to .http://localhost"):
            await client.tools()


@ensureDeferred
async def test_a_server_that_is_away_is_named():
    port = freePort()
    for address in (f"http://127.0.0.1:{port}/mcp", f"tcp:127.0.0.1:{port}"):
        with pytest.raises(Disconnected, match=f"cannot reach .*{port}"):
            await connect(address)


def selfSigned(host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return PrivateCertificate.loadPEM(certificate.public_bytes(pem) + secret)


@ensureDeferred
async def test_certificates_and_names_are_verified():
    from twisted.internet import reactor

    certificate, mock = selfSigned("localhost"), Mock()
    trusted = trustRootFromCertificates([certificate])
    site = Site(mock)
    # With ALPN, Twisted 24.11 cannot serve TLS on a recent pyOpenSSL.
    site.acceptableProtocols = list
    port = reactor.listenSSL(0, site, certificate.options(), interface="127.0.0.1")
    number = port.getHost().port
    try:
        for host, trustRoot in (("localhost", None), ("127.0.0.1", trusted)):
            with pytest.raises(Disconnected, match="certificate is not trusted"):
                await connect(f"https://{host}:{number}/mcp", trustRoot=trustRoot)
        assert mock.seen == []
        async with await connect(f"https://localhost:{number}/mcp", trustRoot=trusted) as client:
            assert (await client.call("t")).text == "ok"
    finally:
        await port.stopListening()
