"""A server all of whose parts await asyncio."""

import asyncio
from typing import Annotated

from twisted.internet.defer import succeed

from twisted_mcp import Depends, Server, Toolset, runStdio

tools = Toolset("looped", asyncio=True)
steps = []


@tools.startup
async def life():
    async with asyncio.TaskGroup():
        steps.append(await asyncio.sleep(0.001, "open"))
        yield
    steps.append("closed")


async def transaction():
    async with asyncio.timeout(60):
        try:
            yield asyncio.current_task()
        except Exception:
            steps.append(await asyncio.sleep(0.001, "rollback"))
            raise
        steps.append(await asyncio.sleep(0.001, "commit"))


@tools.tool(timeout=2, name="hurried")
@tools.tool
async def nap(task: Annotated[object, Depends(transaction)], seconds: float = 0.001) -> str:
    assert task is asyncio.current_task()
    await asyncio.sleep(seconds)
    return await succeed("rested")


@tools.tool
def history() -> list[str]:
    return steps


async def middleware(request, proceed):
    async with asyncio.timeout(60):
        await asyncio.sleep(0.001)
        return await proceed(request) | {"seen": await asyncio.sleep(0.001, True)}


server = Server(tools, middleware=[middleware])

if __name__ == "__main__":
    runStdio(server)
