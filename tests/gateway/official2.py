"""An upstream on version 2 of the official SDK, which can ask only in the handshake era."""

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("official")


class Answer(BaseModel):
    value: str


@server.tool()
async def ask(context: Context) -> str:
    return (await context.elicit("Who?", Answer)).data.value


server.run("stdio")
