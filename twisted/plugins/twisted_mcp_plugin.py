"""Makes `twistd mcp` and `twist mcp` known. Nothing is imported until one of them is run."""

from twisted.application.reactors import Reactor
from twisted.application.service import ServiceMaker

mcp = ServiceMaker(
    "MCP", "twisted_mcp._twistd.plugin", "Serve toolsets over the Model Context Protocol.", "mcp"
)
selector = Reactor(
    "mcp-asyncio",
    "twisted_mcp._async.selectorreactor",
    "asyncio, on a loop that suits Windows.",
)
