"""What the tests of the client and of the command are served by our own server."""

import os
import sys
from enum import Enum
from typing import Annotated

import attrs
from twisted.internet.defer import Deferred

from twisted_mcp import Call, Header, Image, Server, ToolError, Toolset, runStdio

tools = Toolset("fixture", instructions="For tests.")
waiting = []


class Colour(Enum):
    RED = "red"
    GREEN = "green"


@attrs.define
class Form:
    name: str
    colour: Colour
    age: int = 30
    agreed: bool = False


@tools.tool(readOnly=True)
def add(a: int, b: int) -> int:
    """Add two numbers.

    @param a: The first.
    """
    return a + b


@tools.tool
def echo(text: str) -> str:
    """Say it back."""
    return text


@tools.tool
def kinds(text: str = "", flag: bool = False, items: list[int] = (), ratio: float = 0) -> dict:
    """Give the arguments back."""
    return {"text": text, "flag": flag, "items": items, "ratio": ratio}


@tools.tool
def region(name: Annotated[str, Header("Region")]) -> str:
    """Needs a header over HTTP."""
    return name


@tools.tool
def refuse() -> str:
    """Always fails."""
    raise ToolError("no such city")


@tools.tool
def picture() -> Image:
    """An image."""
    return Image(b"12345", "image/png")


@tools.tool
def wait(call: Call) -> Deferred[str]:
    """Never ends."""
    waiting.append(Deferred(waiting.remove))
    call.progress(1, 2, "waiting")
    call.log("begun")
    return waiting[-1]


@tools.tool
def work(call: Call) -> str:
    """Reports as it goes."""
    call.progress(1, 2, "half\x1b[2J")
    call.log("nearly", "warning")
    return "done"


@tools.tool
def waiters() -> int:
    """How many calls of wait are open."""
    return len(waiting)


@tools.tool
async def ask(call: Call) -> str:
    """Has a form filled in."""
    form = await call.ask("Who are you?", Form)
    return f"{form.name} {form.colour.value} {form.age} {form.agreed}"


@tools.tool
async def confirm(call: Call) -> str:
    """Asks for a bare confirmation."""
    await call.ask("Delete it all?")
    return "deleted"


@tools.tool
def touch(uri: str) -> None:
    """Announce a change."""
    tools.notifyResourceUpdated(uri)


@tools.tool
def environment() -> dict:
    """The process, and what it was given."""
    return {"env": dict(os.environ), "cwd": os.getcwd(), "pid": os.getpid()}


@tools.tool
def die() -> None:
    """Exit in the middle of a call."""
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


@tools.resource("item://{sku}")
def item(sku: str) -> str:
    """One item."""
    return f"item {sku}"


@tools.resource("data://raw", mimeType="application/octet-stream")
def raw() -> bytes:
    """Not text."""
    return b"\0\xff\x1b"


@tools.prompt
def greet(name: str) -> str:
    """A greeting."""
    return f"Greet {name}."


if __name__ == "__main__":
    runStdio(Server(tools))
