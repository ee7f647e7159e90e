"""A server on the official Python SDK 1.x that has only HTTP+SSE. Its arguments are a port and,
if it is to want tokens, an issuer. It then takes any token that begins with `access-`."""

import sys

import anyio
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel


class Verifier:
    async def verify_token(self, token):
        isValid = token.startswith("access-")
        return AccessToken(token=token, client_id="client", scopes=[]) if isValid else None


class Person(BaseModel):
    name: str


port, *issuer = sys.argv[1:]
options = {}
if issuer:
    auth = AuthSettings(issuer_url=issuer[0], resource_server_url=f"http://127.0.0.1:{port}/sse")
    options = {"auth": auth, "token_verifier": Verifier()}
server = FastMCP("first", host="127.0.0.1", port=int(port), log_level="ERROR", **options)
waiting = []


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def ask(context: Context) -> str:
    return (await context.elicit("Who?", Person)).data.name


@server.tool()
async def wait(context: Context) -> str:
    waiting.append(context)
    try:
        await context.report_progress(1, 2, "waiting")
        await anyio.sleep_forever()
    finally:
        waiting.pop()


@server.tool()
def waiters() -> int:
    return len(waiting)


server.run("sse")
