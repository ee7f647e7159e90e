"""What the tests serve from real processes."""

from twisted.internet import reactor
from twisted.internet.task import deferLater

from twisted_mcp import Call, RateLimit, Server, Toolset

tools = Toolset("served")


@tools.tool
def echo(text: str) -> str:
    return text


@tools.tool
def whoami(call: Call) -> str:
    return call.caller.name if call.caller else "nobody"


@tools.tool(scopes=["admin"])
def purge() -> str:
    return "purged"


@tools.tool
async def slow(seconds: float, call: Call) -> str:
    call.progress(1)
    await deferLater(reactor, seconds)
    return "done"


def rationed():
    return Server([tools], middleware=[RateLimit(1, per=600)])
