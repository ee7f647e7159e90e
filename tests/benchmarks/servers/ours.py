"""The benchmark's tools on twisted_mcp."""

from dataclasses import dataclass
from typing import Literal

from twisted.internet import reactor
from twisted.internet.task import deferLater

from twisted_mcp import Toolset

tools = Toolset("benchmark")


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


@tools.tool
def add(a: int, b: int) -> int:
    return a + b


@tools.tool
async def sleep(seconds: float) -> str:
    await deferLater(reactor, seconds)
    return "slept"


@tools.tool
def rows(count: int) -> list[Row]:
    return [Row(n, f"row {n}", n + 0.5) for n in range(count)]


@tools.tool
def length(text: str) -> int:
    return len(text)


@tools.tool
def tally(shapes: list[Circle | Square]) -> int:
    return len(shapes)


@tools.tool
def announce() -> str:
    tools.notifyToolsChanged()
    return "announced"
