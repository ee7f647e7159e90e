"""A user's code, as type checkers must see it. Each ignored error is a mistake that it catches."""

from collections.abc import Callable, Mapping
from typing import Any, assert_type

import attrs
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, succeed
from twisted.internet.endpoints import TCP4ClientEndpoint, TCP4ServerEndpoint, serverFromString
from twisted.web.resource import Resource
from zope.interface import implementer

from twisted_mcp import (
    JSON,
    Call,
    Caller,
    Content,
    ExtensionMethod,
    ListenService,
    Message,
    Proceed,
    RateLimit,
    Request,
    Result,
    Server,
    Text,
    ToolOptions,
    Toolset,
    __version__,
)
from twisted_mcp.auth import JWT, Bearer, Introspection, TokenFile
from twisted_mcp.client import Client, spawn
from twisted_mcp.client import connect as connectTo
from twisted_mcp.interfaces import IBus, IExtension, ITaskStore, ITokenVerifier, IToolset
from twisted_mcp.testing import connect
from twisted_mcp.web import HTTPService, MCPResource, SignInResource

QUICK: ToolOptions = {"readOnly": True, "timeout": 2}


@attrs.frozen
class Level:
    units: int


@attrs.define
class Inventory:
    levels: dict[str, int]
    tools = Toolset("inventory")

    @tools.tool(readOnly=True, timeout=30)
    def stock(self, sku: str) -> Deferred[Level]:
        return succeed(Level(self.levels[sku]))

    @tools.tool
    async def recount(self, sku: str, call: Call) -> Result[Level]:
        level = await call.ask("How many?", Level)
        assert_type(level, Level)
        assert_type(await call.ask("Sure?"), bool)
        call.log("counted", "loud")  # type: ignore[arg-type]
        return Result("Counted.", level)

    @tools.tool(**QUICK)
    def label(self, sku: str) -> list[Content]:
        return [Text(sku), Text(f"{self.tools.name}, on twisted_mcp {__version__}")]

    @tools.resource("item://{sku}")
    def item(self, sku: str) -> Level | None:
        return None

    @tools.prompt
    def restock(self, sku: str) -> list[Message]:
        return [Message(f"Order more {sku}.")]

    @tools.startup
    async def load(self) -> None:
        self.levels.clear()


async def audit(request: Request, proceed: Proceed) -> JSON:
    assert_type(request.target, str | None)
    return await proceed(request)


def serve(inventory: Inventory, root: Resource) -> None:
    assert_type(inventory.stock("nail"), Deferred[Level])
    inventory.stock(5)  # type: ignore[arg-type]
    inventory.tools.tool(len, readonly=True)  # type: ignore[call-overload]
    server = Server([inventory.tools], maxConcurrent=10, middleware=[audit, RateLimit(5)])
    Server(inventory.tools, maxConcurent=10)  # type: ignore[call-arg]
    resource = MCPResource(server, authenticate=Bearer(TokenFile("tokens"), scopes=["read"]))
    root.putChild(b"mcp", resource)
    HTTPService(resource, "tcp:8080").startService()
    ListenService(server, "unix:mcp.sock").startService()


@implementer(ITokenVerifier)
class Keys:
    async def verify(self, key: str) -> Caller | None: ...


@implementer(ITaskStore)
class Shelf:
    def open(self) -> None: ...
    def add(self, id: str, data: bytes, due: float, limit: int) -> Any: ...
    def get(self, id: str) -> Any: ...
    def replace(self, id: str, version: int, data: bytes | None, due: float) -> Any: ...
    def renew(self, versions: Mapping[str, int], due: float) -> Any: ...
    def overdue(self, now: float, limit: int) -> Any: ...
    async def close(self) -> None: ...


@implementer(IBus)
class Wire:
    def connect(self, receive: Callable[[bytes], object], missed: Callable[[], object]) -> None: ...
    async def publish(self, event: bytes) -> None: ...
    def disconnect(self) -> None: ...


@implementer(IExtension)
class Bell:
    def identifier(self) -> str:
        return "com.example/bell"

    def capability(self) -> JSON:
        return {}

    def methods(self) -> list[ExtensionMethod]:
        return []

    def start(self, notify: Callable[..., None]) -> None: ...
    def stop(self) -> None: ...


@implementer(IToolset)
class Phrases:
    def start(self, notifier: Any) -> None: ...
    def definitions(self) -> Any: ...
    def handle(self, method: str, name: str, arguments: JSON, call: Call) -> None: ...
    def stop(self) -> None: ...


def supply(tools: Toolset) -> None:
    tools.mount(Phrases())
    connect([tools, Phrases()])
    server = Server(Phrases(), tasks=Shelf(), bus=Wire(), extensions=[Bell()])
    Server(tools, bus=Shelf())  # type: ignore[arg-type]
    MCPResource(server, authenticate=Bearer(Keys()))
    Bearer(JWT(issuer="https://id.example.com", audience="shop"))
    Bearer(Wire())  # type: ignore[arg-type]


def introspect(verifier: Introspection) -> Bearer:
    return Bearer(verifier)


def embed(server: Server, parent: MultiService, root: Resource, reactor: Any) -> None:
    root.putChild(b"sign-in", SignInResource(server, root))
    endpoint = TCP4ServerEndpoint(reactor, 8080)
    HTTPService(MCPResource(server), endpoint, routes=root).setServiceParent(parent)
    ListenService(server, serverFromString(reactor, "tcp:8081")).setServiceParent(parent)
    server.setServiceParent(parent)
    connectTo(TCP4ClientEndpoint(reactor, "localhost", 8081))


async def use(inventory: Inventory) -> None:
    client = await spawn(["twistd", "mcp", "--toolset", "shop"])
    assert_type(client, Client)
    assert_type((await connect(inventory.tools).call("stock", {"sku": "nail"})).text, str)
