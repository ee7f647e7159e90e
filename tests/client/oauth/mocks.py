"""An issuer and a server that wants its tokens, on loopback, each as faulty as a test asks."""

import json
from base64 import b64decode
from itertools import count
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from twisted.internet.address import IPv4Address
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.interfaces import IReactorPluggableNameResolver
from twisted.internet.protocol import Protocol
from twisted.internet.task import Clock, deferLater
from twisted.web.client import Agent
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET, Site
from zope.interface import implementer

from twisted_mcp._client.oauth.signing import digest

RESOURCE_PATH = "/.well-known/oauth-protected-resource/mcp"
ISSUER_PATH = "/.well-known/oauth-authorization-server"
_serial = count(1)


@implementer(IReactorPluggableNameResolver)
class Reactor:
    """The real reactor, with a clock that can be put forward and no DNS but `names`."""

    def __init__(self):
        from twisted.internet import reactor

        self._real, self.nameResolver, self.ahead = reactor, self, 0
        self.names = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1"}
        self.lookups = []

    def __getattr__(self, name):
        return getattr(self._real, name)

    def seconds(self):
        return self._real.seconds() + self.ahead

    def resolveHostName(self, receiver, hostName, portNumber=0, *rest, **more):
        self.lookups.append(hostName)
        receiver.resolutionBegan(None)
        if hostName in self.names:
            receiver.addressResolved(IPv4Address("TCP", self.names[hostName], portNumber))
        receiver.resolutionComplete()


class Mock(Resource):
    """Answers each path by its function in `routes`, with a status, a document and headers."""

    isLeaf = True

    def __init__(self, reactor, tls=None):
        super().__init__()
        self.routes, self.heard = {}, []
        site = Site(self)
        site.log = lambda request: None
        if tls is None:
            self.port = reactor.listenTCP(0, site, interface="127.0.0.1")
            self.origin = f"http://127.0.0.1:{self.port.getHost().port}"
        else:
            # With ALPN, Twisted 24.11 cannot serve TLS on a recent pyOpenSSL.
            site.acceptableProtocols = list
            self.port = reactor.listenSSL(0, site, tls, interface="127.0.0.1")
            self.origin = f"https://localhost:{self.port.getHost().port}"

    def render(self, request):
        path, body = request.path.decode(), request.content.read().decode()
        self.heard.append(f"{request.uri.decode()} {request.getAllHeaders()} {body}")
        route = self.routes.get(path, lambda *_: (404, {}))
        gone = []
        request.notifyFinish().addBoth(gone.append)

        def respond(answer):
            status, document, *headers = answer
            if not gone:
                request.setResponseCode(status)
                for name, value in {"content-type": "application/json", **dict(*headers)}.items():
                    request.setHeader(name, value)
                request.write(json.dumps(document).encode())
                request.finish()

        maybeDeferred(route, request, body).addCallback(respond)
        return NOT_DONE_YET


class Issuer(Mock):
    """Rotates refresh tokens, checks PKCE and the client, and consents at once."""

    def __init__(self, reactor, tls=None):
        super().__init__(reactor, tls)
        self.clients = {"given": {"client_secret": "s3cret +/:é"}}
        self.codes, self.access, self.refresh = {}, {}, {}
        self.visits, self.grants, self.registrations, self.revoked = [], [], [], []
        self.withheld, self.reply, self.gate = set(), {"expires_in": 3600}, None
        self.metadata = {
            "issuer": self.origin,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }
        self.routes[ISSUER_PATH] = lambda *_: (200, self.metadata)
        for name in ("authorization", "token", "registration", "revocation"):
            self.metadata[f"{name}_endpoint"] = f"{self.origin}/{name}"
            self.routes[f"/{name}"] = getattr(self, f"_{name}")

    def _registration(self, request, body):
        self.registrations.append(json.loads(body))
        self.clients[id := f"client-{next(_serial)}"] = json.loads(body)
        return 201, {"client_id": id}

    def _authorization(self, request, body):
        self.visits.append(asked := queryOf(request.uri.decode()))
        if asked["client_id"] not in self.clients:
            return 400, {"error": "invalid_client"}
        self.codes[code := f"code-{next(_serial)}"] = asked
        answer = urlencode({"code": code, "state": asked["state"], "iss": self.origin})
        return 302, {}, {"location": f"{asked['redirect_uri']}?{answer}"}

    async def _token(self, request, body):
        self.grants.append(form := dict(parse_qsl(body)))
        id, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.getHeader("authorization"):
            id, secret = map(unquote_plus, b64decode(basic.split()[1]).decode().split(":"))
        if id not in self.clients or self.clients[id].get("client_secret") != secret:
            return 401, {"error": "invalid_client"}
        if form["grant_type"] == "authorization_code":
            asked = self.codes.pop(form["code"])
            assert digest(form["code_verifier"]) == asked["code_challenge"]
            scopes = set(asked.get("scope", "").split()) - self.withheld
        elif form["grant_type"] == "refresh_token":
            if (scopes := self.refresh.pop(form["refresh_token"], None)) is None:
                return 400, {"error": "invalid_grant"}
        else:
            scopes = set(form.get("scope", "").split())
        access, refresh = f"access-{next(_serial)}-", f"refresh-{next(_serial)}-"
        self.access[access] = self.refresh[refresh] = scopes
        if self.gate is not None:
            await self.gate.wait()
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return 200, tokens | {"scope": " ".join(scopes)} | self.reply

    def _revocation(self, request, body):
        self.revoked.append(dict(parse_qsl(body))["token"])
        return 200, {}

    @property
    def grantTypes(self):
        return [each["grant_type"] for each in self.grants]


class Server(Mock):
    """A stateless MCP server. Everything needs the scope `read`, and the tool `write` its own."""

    def __init__(self, reactor, issuer):
        super().__init__(reactor)
        self.url, self.hint = f"{self.origin}/mcp", self.origin + RESOURCE_PATH
        self.open = set()
        self.metadata = {"resource": self.url}
        self.routes = {RESOURCE_PATH: lambda *_: (200, self.metadata), "/mcp": self._mcp}
        self.trust(issuer)

    def trust(self, issuer):
        self.issuer = issuer
        self.metadata["authorization_servers"] = [issuer.origin]

    def _mcp(self, request, body):
        message = json.loads(body)
        token = (request.getHeader("authorization") or "").removeprefix("Bearer ")
        scopes, hint = self.issuer.access.get(token), f'resource_metadata="{self.hint}"'
        if scopes is None and message["method"] not in self.open:
            return 401, {}, {"www-authenticate": f'Bearer scope="read", {hint}'}
        if message["params"].get("name") == "write" and "write" not in scopes:
            challenge = f'Bearer error="insufficient_scope", scope="write", {hint}'
            return 403, {}, {"www-authenticate": challenge}
        text = "anonymous" if scopes is None else " ".join(sorted(scopes))
        result = {"supportedVersions": ["2026-07-28"], "tools": [], "instructions": text}
        result["content"] = [{"type": "text", "text": text}]
        return 200, {"jsonrpc": "2.0", "id": message.get("id"), "result": result}


def queryOf(url):
    return dict(parse_qsl(urlsplit(url).query))


async def get(url):
    from twisted.internet import reactor

    response = await Agent(reactor).request(b"GET", url.encode())
    response.deliverBody(Protocol())
    return response


async def paste(page):
    """A browser that gives back the address that it is sent to."""
    return (await get(page)).headers.getRawHeaders("location")[0]


async def follow(page):
    """A browser that goes to the address that it is sent to."""
    await get(await paste(page))


def never(page):
    return Deferred()


def slowTimers(world):
    """A clock for whatever is due in more than a few seconds."""
    clock, real = Clock(), world.reactor.callLater
    world.reactor.callLater = lambda delay, *call, **keywords: (
        clock.callLater if delay > 3 else real
    )(delay, *call, **keywords)
    return clock


def pause(seconds):
    from twisted.internet import reactor

    return deferLater(reactor, seconds)


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await pause(0.01)
    raise AssertionError("it did not happen in time")
