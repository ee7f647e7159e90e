"""An upstream on version 2 of the official SDK, which can ask only in the handshake era."""

import time
from pathlib import Path

from anyio import from_thread
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("official")


class Answer(BaseModel):
    value: str


@server.tool()
async def ask(context: Context) -> str:
    return (await context.elicit("Who?", Answer)).data.value


@server.tool()
def tell(text: str, gate: str, context: Context) -> str:
    """It is on a thread, which no cancellation stops."""
    from_thread.run(context.report_progress, 0)
    while not Path(gate).exists():
        time.sleep(0.01)
    from_thread.run(context.info, text)
    Path(f"{gate}.told").touch()
    return "told"


server.run("stdio")
