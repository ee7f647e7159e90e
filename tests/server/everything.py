"""One toolset with every feature, which knows nothing of revisions. `server` serves it."""

import asyncio
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from twisted.internet.defer import gatherResults, succeed
from zope.interface import implementer

from twisted_mcp import (
    Audio,
    Call,
    Embedded,
    Image,
    Link,
    Message,
    ProtocolError,
    RateLimit,
    Server,
    Toolset,
    Unanswered,
)
from twisted_mcp.interfaces import IToolset

tools = Toolset("everything", instructions="Try it all.")
events = []


@dataclass
class Item:
    sku: int
    size: str


@dataclass
class Person:
    name: str
    age: int = 30


@tools.startup
async def started():
    events.append(await succeed("started"))


@tools.shutdown
async def stopped():
    print("the shut-down hook ran", file=sys.stderr)


@tools.tool
def history() -> list[str]:
    return events


@tools.resource("shop://motd", annotations={"priority": 1}, ttl=60, cacheScope="public")
def motd() -> str:
    return "Welcome."


@tools.resource("shop://logo", mimeType="image/png")
def logo() -> bytes:
    return b"\x89PNG"


@tools.resource("item://{sku}{?size}", listing=lambda: [Link("item://1", "first")])
def item(sku: int, size: Literal["small", "large"] = "small") -> Item | None:
    return Item(sku, size) if sku < 10 else None


tools.folder("source://features", Path(__file__).parent)


@tools.prompt(complete={"town": lambda typed, days: [f"{typed}slo in {days}"]})
def trip(town: str, days: int = 1, pace: Literal["slow", "fast"] = "slow"):
    return [
        f"{town}, {days + 1} nights, {pace}",
        Image(b"i", "image/png"),
        Audio(b"a", "audio/wav"),
        Embedded("shop://motd", "Welcome."),
        Message(Link("shop://logo"), "assistant"),
    ]


@tools.tool(blocking=True)
def count(upTo: int, call: Call) -> str:
    call.log("detail", "debug")
    call.log("counting", "warning")
    for done in range(1, upTo + 1):
        call.progress(done, upTo)
    return "counted"


@tools.tool
def change() -> None:
    tools.tool(lambda: "new", name="added")
    tools.prompt(lambda: "new", name="added")
    tools.resource("shop://added")(lambda: "new")
    threading.Thread(target=tools.notifyResourceUpdated, args=["shop://motd"]).start()


@tools.tool(timeout=30)
async def greet(call: Call) -> str:
    person = await call.ask("Who?", Person)
    try:
        await call.ask("Shout?")
    except Unanswered as error:
        return f"{person.name}, {person.age}, {error.reason}"
    return person.name.upper()


@tools.tool
async def survey(call: Call) -> str:
    form = {"type": "object", "properties": {"name": {"type": "string"}}}
    filled, _, sampled, roots = await gatherResults(
        [
            call.ask("Who?", form),
            call.visit("Sign in", "https://example.com/"),
            call.sample("Capital of France?"),
            call.roots(),
        ]
    )
    return f"{filled['name']} {sampled['content']['text']} {roots[0]['uri']}"


@tools.prompt
@tools.resource("shop://personal")
async def personal(call: Call) -> str:
    return (await call.ask("Who?", Person)).name


@tools.tool(asyncio=True)
async def nap(seconds: float, call: Call) -> str:
    call.progress(0)
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        events.append("woken")
        raise
    return "rested"


@tools.tool
async def forgetful() -> None:
    await asyncio.sleep(1)


@implementer(IToolset)
class Echo:
    def start(self, notifier):
        pass

    def definitions(self):
        return {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}

    def handle(self, method, name, arguments, call):
        return arguments["text"]

    def stop(self):
        pass


inner = Toolset()
inner.mount(Echo(), "own")
tools.mount(inner, "inner")


def censor(request, proceed):
    if request.target == "inner_own_echo":
        arguments = request.params["arguments"]
        if arguments["text"] == "forbidden":
            raise ProtocolError(4003, "not that")
        arguments["text"] = arguments["text"].replace("darn", "****")
    return proceed(request)


limit = RateLimit(1, per=3600, methods=["resources/templates/list"])
server = Server(tools, middleware=[censor, limit], pageSize=5)
