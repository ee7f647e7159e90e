"""Tools that run as tasks, apart from the rest so that those need no Tasks extension."""

from twisted.internet.defer import Deferred

from twisted_mcp import Call, Toolset

tools = Toolset("jobs")
waiting = []


@tools.tool(task="required")
async def job(call: Call) -> str:
    """Runs as a task, and asks in the middle."""
    return "built " + await call.ask("Which branch?", str)


@tools.tool(task="required")
def endless() -> Deferred[str]:
    """A task that never ends."""
    waiting.append(Deferred(waiting.remove))
    return waiting[-1]
