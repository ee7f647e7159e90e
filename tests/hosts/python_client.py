"""Lists and calls tools with the official Python client, of either major version."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def connect(launch, mode):
    if hasattr(mcp, "Client"):
        async with mcp.Client(launch, mode=mode) as client:
            yield client, client.protocol_version
    else:
        async with stdio_client(launch) as streams, mcp.ClientSession(*streams) as session:
            yield session, (await session.initialize()).protocolVersion


async def main(plan):
    async with connect(mcp.StdioServerParameters(**plan["launch"]), plan["mode"]) as found:
        client, revision = found
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(*call) for call in plan["calls"]]
    results = [result.model_dump(mode="json", by_alias=True) for result in results]
    print(json.dumps({"revision": revision, "tools": tools, "results": results}))


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
