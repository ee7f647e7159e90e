"""A user's code, as strict mypy must see it. Each ignored error is a mistake that it catches."""

from typing import assert_type

import attrs
from twisted.internet.defer import Deferred, succeed
from twisted.web.resource import Resource

from twisted_mcp import (
    JSON,
    Call,
    Content,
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
from twisted_mcp.auth import Bearer, TokenFile
from twisted_mcp.client import Client, spawn
from twisted_mcp.testing import connect
from twisted_mcp.web import HTTPService, MCPResource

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


async def use(inventory: Inventory) -> None:
    client = await spawn(["twistd", "mcp", "--toolset", "shop"])
    assert_type(client, Client)
    assert_type((await connect(inventory.tools).call("stock", {"sku": "nail"})).text, str)
