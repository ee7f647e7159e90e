"""Makes `twistd mcp` and `twist mcp` known. Nothing is imported until one of them is run."""

from twisted.application.service import ServiceMaker

mcp = ServiceMaker(
    "MCP", "twisted_mcp._twistd.plugin", "Serve toolsets over the Model Context Protocol.", "mcp"
)
