"""A shop that has a web site, a database and a timer, and now MCP too.

Run it with: twistd -ny service.tac
"""

import os
from typing import Any

import attrs
from twisted.application.internet import StreamServerEndpointService, TimerService
from twisted.application.service import Application
from twisted.enterprise.adbapi import ConnectionPool
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import TCP4ServerEndpoint
from twisted.internet.task import deferLater
from twisted.web.resource import Resource
from twisted.web.server import Site
from twisted.web.static import Data

from twisted_mcp import Call, Server, ToolError, Toolset
from twisted_mcp.web import LimitedRequest, MCPResource

PORT = int(os.environ.get("SHOP_PORT", "8080"))


@attrs.define
class Shop:
    pool: ConnectionPool
    tools = Toolset("shop", instructions="The stock of a small shop.")

    @tools.startup
    def prepare(self):
        def create(cursor):
            cursor.execute("CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, count INTEGER)")
            cursor.execute("INSERT OR IGNORE INTO stock VALUES ('bolt', 40), ('nut', 75)")

        return self.pool.runInteraction(create)

    @tools.tool(readOnly=True)
    async def stock(self, sku: str) -> int:
        """How many of a product are in stock."""
        rows = await self.pool.runQuery("SELECT count FROM stock WHERE sku = ?", [sku])
        if not rows:
            raise ToolError(f"there is no product {sku!r}")
        return rows[0][0]

    @tools.tool(readOnly=True)
    async def stocktake(self, call: Call) -> int:
        """Count everything, a shelf at a time."""
        rows = await self.pool.runQuery("SELECT sku, count FROM stock")
        for done, (sku, _) in enumerate(rows):
            call.progress(done, len(rows), f"counting {sku}")
            await deferLater(reactor, 0.5)
        return sum(count for _, count in rows)

    @tools.resource("shop://stock")
    async def levels(self) -> dict[str, int]:
        """Every product and its count."""
        return dict(await self.pool.runQuery("SELECT sku, count FROM stock"))

    async def deliver(self):
        await self.pool.runOperation("UPDATE stock SET count = count + 1 WHERE sku = 'nut'")
        self.tools.notifyResourceUpdated("shop://stock")


# What the service had already.
application = Application("shop")
shop = Shop(ConnectionPool("sqlite3", "shop.db", check_same_thread=False, cp_min=1, cp_max=1))
root = Resource()
home: Any = Data(b"The shop is open.", "text/plain")
root.putChild(b"", home)
site = Site(root, requestFactory=LimitedRequest)

# MCP. Services stop last first, so the port below closes before open calls are drained.
server = Server([shop.tools])
server.setServiceParent(application)
root.putChild(b"mcp", MCPResource(server))

endpoint = TCP4ServerEndpoint(reactor, PORT, interface="127.0.0.1")
StreamServerEndpointService(endpoint, site).setServiceParent(application)
TimerService(1, lambda: Deferred.fromCoroutine(shop.deliver())).setServiceParent(application)
