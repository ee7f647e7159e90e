"""An upstream on version 1 of the official SDK: stdio, or HTTP on the port that is given."""

import os
import sys

import anyio
from mcp.server.fastmcp import Context, FastMCP
from mcp.types import Completion, SamplingMessage, TextContent
from pydantic import BaseModel

port = int(sys.argv[1]) if sys.argv[1:] else 0
server = FastMCP("official", instructions="Ask nicely.", log_level="ERROR", port=port)
events = []


class Answer(BaseModel):
    value: str


@server.tool()
def add(a: int, b: int) -> str:
    return str(a + b)


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def history() -> str:
    return " ".join(events)


@server.tool()
async def interview(topic: str, context: Context) -> str:
    # Before the questions, so that a second run would show.
    events.append(f"interviewed:{topic}")
    name = (await context.elicit(f"Who wants {topic}?", Answer)).data.value
    turn = SamplingMessage(role="user", content=TextContent(type="text", text=f"Greet {name}"))
    said = await context.session.create_message(
        [turn], max_tokens=9, related_request_id=context.request_id
    )
    return said.content.text


@server.tool()
async def where(context: Context) -> str:
    return str((await context.session.list_roots()).roots[0].uri)


@server.tool()
async def chatter(context: Context) -> str:
    await context.info("working")
    await context.report_progress(1, 2, "half")
    await anyio.sleep(0.05)
    return "done"


@server.tool()
async def hang(context: Context) -> str:
    await context.report_progress(0)
    try:
        await anyio.sleep_forever()
    finally:
        events.append("cancelled")


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="late")
    await context.session.send_tool_list_changed()
    return "grown"


@server.tool()
async def touch(context: Context) -> str:
    if "subscribed" in events:
        await context.session.send_resource_updated("note://today")
    return "touched"


@server._mcp_server.subscribe_resource()
async def subscribe(uri):
    events.append("subscribed")


@server.resource("note://today")
def today() -> str:
    return "sunny"


@server.resource("note://days/{day}")
def days(day: str) -> str:
    return day


@server.prompt()
def greeting(name: str) -> str:
    return f"Hello, {name}"


@server.completion()
async def complete(reference, argument, context):
    return Completion(values=["ann" if argument.name == "name" else "monday"])


server.run("streamable-http" if port else "stdio")
