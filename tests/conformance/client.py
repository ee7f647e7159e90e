"""The client that the official conformance suite runs, with its server's URL as the argument."""

import json
import os
import sys
from contextlib import suppress
from posixpath import dirname

from twisted.internet.task import react

from twisted_mcp.client import BadReply, connect

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


async def listTools(client):
    await client.tools()


async def add(client):
    await client.call("add_numbers", {"a": 20, "b": 22})


async def callEveryTool(client):
    for tool in await client.tools():
        await client.call(tool["name"])


async def useEverything(client):
    await callEveryTool(client)
    for resource in await client.resources():
        await client.read(resource["uri"])
    for prompt in await client.prompts():
        await client.prompt(prompt["name"])


async def makeGivenCalls(client):
    for call in CONTEXT["toolCalls"]:
        await client.call(call["name"], call["arguments"])


async def echoSchema(client):
    tools = {tool["name"]: tool for tool in await client.tools()}
    schema = tools["json_schema_2020_12_tool"]["inputSchema"]
    await client.call("json_schema_echo", {"schema": schema})


async def listSkills(client):
    await client.skills()


async def loadSkills(client):
    for skill in await client.skills():
        with suppress(BadReply):
            for file in skill["resources"]:
                await client.readSkill(skill, file["uri"].removeprefix(dirname(skill["uri"]) + "/"))


SCENARIOS = {
    "initialize": listTools,
    "tools_call": add,
    "elicitation-sep1034-client-defaults": callEveryTool,
    "sse-retry": callEveryTool,
    "request-metadata": listTools,
    "sep-2322-client-request-state": callEveryTool,
    "http-standard-headers": useEverything,
    "http-custom-headers": makeGivenCalls,
    "http-invalid-tool-headers": callEveryTool,
    "json-schema-ref-no-deref": listTools,
    "json-schema-2020-12-preservation": echoSchema,
    "sep-2640-client-no-prefetch": listSkills,
    "sep-2640-client-verify-digest": loadSkills,
    "sep-2640-client-verify-size": loadSkills,
    "sep-2640-client-verify-frontmatter": loadSkills,
}


async def main(reactor):
    # No revision is given: the client has to find each server's era.
    connecting = connect(
        sys.argv[-1],
        reactor=reactor,
        timeout=20,
        elicit=lambda question: True,
        sample=lambda params: "Paris",
        roots=[],
    )
    async with await connecting as client:
        await SCENARIOS[os.environ["MCP_CONFORMANCE_SCENARIO"]](client)


if __name__ == "__main__":
    react(main)
