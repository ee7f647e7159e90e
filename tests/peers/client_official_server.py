"""A server on the official Python SDK, for our client: stdio, or HTTP on the port that is given."""

import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("official", log_level="ERROR")
waiting = []


class Person(BaseModel):
    name: str
    age: int = 30


def askWho() -> Elicit[Person]:
    return Elicit("Who?", Person)


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def refuse() -> str:
    raise ToolError("no such city")


@server.tool()
def ask(person: Annotated[Person, Resolve(askWho)]) -> Person:
    return person


@server.tool()
async def wait(context: Context) -> str:
    waiting.append(context)
    try:
        await context.report_progress(1, 2, "waiting")
        await anyio.sleep_forever()
    finally:
        waiting.pop()


@server.tool()
def waiters() -> int:
    return len(waiting)


@server.tool()
async def touch(uri: str, context: Context) -> None:
    await context.notify_resource_updated(uri)


@server.resource("item://{sku}")
def item(sku: str) -> str:
    return f"item {sku}"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
