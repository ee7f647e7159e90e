"""The benchmark's tools on `mcp` or `fastmcp`, as async functions, which is their quick path.

python_peers.py LIBRARY [PORT]
"""

import asyncio
import sys
from dataclasses import dataclass
from typing import Literal

import uvloop


@dataclass
class Row:
    id: int
    name: str
    score: float


@dataclass
class Circle:
    kind: Literal["circle"]
    radius: float


@dataclass
class Square:
    kind: Literal["square"]
    side: float


async def add(a: int, b: int) -> int:
    return a + b


async def sleep(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "slept"


async def rows(count: int) -> list[Row]:
    return [Row(n, f"row {n}", n + 0.5) for n in range(count)]


async def length(text: str) -> int:
    return len(text)


async def tally(shapes: list[Circle | Square]) -> int:
    return len(shapes)


def main(library, port=None):
    if library == "mcp":
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("benchmark", log_level="WARNING")
    else:
        from fastmcp import FastMCP

        server = FastMCP("benchmark")
    for tool in (add, sleep, rows, length, tally):
        server.tool()(tool)
    if port is not None:
        options = {"port": int(port), "json_response": True, "stateless_http": True}
        uvloop.run(server.run_streamable_http_async(**options))
    else:
        options = {} if library == "mcp" else {"show_banner": False, "log_level": "WARNING"}
        uvloop.run(server.run_stdio_async(**options))


if __name__ == "__main__":
    main(*sys.argv[1:])
