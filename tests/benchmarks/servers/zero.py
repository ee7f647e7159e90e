"""The benchmark's tools on zeromcp, which takes objects as dicts and checks no result."""

import asyncio
from typing import TypedDict

from zeromcp import McpServer

server = McpServer("benchmark")


class Row(TypedDict):
    id: int
    name: str
    score: float


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool
async def sleep(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return "slept"


@server.tool
def rows(count: int) -> list[Row]:
    return [{"id": n, "name": f"row {n}", "score": n + 0.5} for n in range(count)]


@server.tool
def length(text: str) -> int:
    return len(text)


asyncio.run(server.stdio_async())
