"""`callers.py CLIENT BATCHES COMMAND...` prints that client's calls a second to that server.

Both clients check each result against the tool's output schema, as they do by default.
"""

import sys
from statistics import median
from time import perf_counter

CALLS = 1000
client, batches, *command = sys.argv[1:]


async def rate(call, gather, structureOf):
    times = []
    for _ in range(1 + int(batches)):
        began = perf_counter()
        results = await gather([call("add", {"a": number, "b": 1}) for number in range(CALLS)])
        times.append(perf_counter() - began)
        assert list(map(structureOf, results)) == [{"result": n + 1} for n in range(CALLS)]
    # The first batch is a warm-up.
    print(CALLS / median(times[1:]))


if client == "mcp":
    import asyncio

    import uvloop
    from mcp import Client, StdioServerParameters

    async def official():
        async with Client(StdioServerParameters(command=command[0], args=command[1:])) as it:
            await it.list_tools()
            await rate(
                it.call_tool, lambda calls: asyncio.gather(*calls), lambda r: r.structured_content
            )

    uvloop.run(official())
else:
    from twisted.internet.defer import gatherResults
    from twisted.internet.task import react

    from twisted_mcp.client import spawn

    async def ours(reactor):
        it = await spawn(command)
        await rate(it.call, gatherResults, lambda reply: reply.structured)
        await it.close()

    react(ours)
