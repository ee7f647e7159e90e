from twisted_mcp import Call, Toolset

tools = Toolset("shop")


@tools.tool
def whoami(call: Call) -> str:
    """Name the caller."""
    return call.caller.name


@tools.tool(scopes=["shop:write"])
def cancel(call: Call) -> str:
    """Cancel an order."""
    return " ".join(sorted(call.caller.scopes))


@tools.tool
async def confirm(call: Call) -> str:
    """Ask a question."""
    return f"confirmed: {await call.ask('Sure?')}"
