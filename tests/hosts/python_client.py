"""Lists and calls tools with the official Python client, of either major version."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
import mcp.types
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def connect(launch, mode, callbacks):
    if hasattr(mcp, "Client"):
        async with mcp.Client(launch, mode=mode, **callbacks) as client:
            yield client, client.protocol_version
    else:
        async with stdio_client(launch) as streams, mcp.ClientSession(*streams) as session:
            yield session, (await session.initialize()).protocolVersion


def answering(value):
    """Callbacks that fill a form with `value`, and whose model repeats what it is told."""

    async def elicit(context, params):
        return mcp.types.ElicitResult(action="accept", content={"value": value})

    async def sample(context, params):
        content = params.messages[0].content
        return mcp.types.CreateMessageResult(role="assistant", content=content, model="echo")

    return {"elicitation_callback": elicit, "sampling_callback": sample}


async def main(plan):
    callbacks = answering(plan["answer"]) if "answer" in plan else {}
    async with connect(
        mcp.StdioServerParameters(**plan["launch"]), plan["mode"], callbacks
    ) as found:
        client, revision = found
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(*call) for call in plan["calls"]]
    results = [result.model_dump(mode="json", by_alias=True) for result in results]
    print(json.dumps({"revision": revision, "tools": tools, "results": results}))


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
