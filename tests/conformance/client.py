"""The client that the official conformance suite runs, with its server's URL as the argument."""

import json
import os
import sys
from contextlib import suppress
from posixpath import dirname
from tempfile import TemporaryDirectory
from urllib.parse import urljoin

from twisted.internet.protocol import Protocol
from twisted.internet.task import react
from twisted.web.client import Agent, readBody

from twisted_mcp.client import BadReply, ClientCredentials, JWTBearer, OAuth, TokenExchange, connect

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))


async def listTools(client):
    await client.tools()


async def add(client):
    await client.call("add_numbers", {"a": 20, "b": 22})


async def callEveryTool(client):
    for tool in await client.tools():
        await client.call(tool["name"])


async def useEverything(client):
    await callEveryTool(client)
    for resource in await client.resources():
        await client.read(resource["uri"])
    for prompt in await client.prompts():
        await client.prompt(prompt["name"])


async def makeGivenCalls(client):
    for call in CONTEXT["toolCalls"]:
        await client.call(call["name"], call["arguments"])


async def echoSchema(client):
    tools = {tool["name"]: tool for tool in await client.tools()}
    schema = tools["json_schema_2020_12_tool"]["inputSchema"]
    await client.call("json_schema_echo", {"schema": schema})


async def listSkills(client):
    await client.skills()


async def loadSkills(client):
    for skill in await client.skills():
        with suppress(BadReply):
            for file in skill["resources"]:
                await client.readSkill(skill, file["uri"].removeprefix(dirname(skill["uri"]) + "/"))


SCENARIOS = {
    "initialize": listTools,
    "tools_call": add,
    "elicitation-sep1034-client-defaults": callEveryTool,
    "sse-retry": callEveryTool,
    "request-metadata": listTools,
    "sep-2322-client-request-state": callEveryTool,
    "http-standard-headers": useEverything,
    "http-custom-headers": makeGivenCalls,
    "http-invalid-tool-headers": callEveryTool,
    "json-schema-ref-no-deref": listTools,
    "json-schema-2020-12-preservation": echoSchema,
    "sep-2640-client-no-prefetch": listSkills,
    "sep-2640-client-verify-digest": loadSkills,
    "sep-2640-client-verify-size": loadSkills,
    "sep-2640-client-verify-frontmatter": loadSkills,
}


async def issuerOfSecret(reactor):
    """A user knows who gave them a secret. Where the context does not say, we look it up."""
    if "issuer" in CONTEXT or not CONTEXT.keys() & {"client_secret", "valid_jwt"}:
        return CONTEXT.get("issuer")
    url = urljoin(sys.argv[-1], "/.well-known/oauth-protected-resource/mcp")
    metadata = json.loads(await readBody(await Agent(reactor).request(b"GET", url.encode())))
    return metadata["authorization_servers"][0]


async def oauthFor(reactor, folder):
    """The options that a user would set, having been given what is in the context."""

    async def browser(page):
        # The suite's login page has no form, and redirects at once.
        response = await Agent(reactor).request(b"GET", page.encode())
        response.deliverBody(Protocol())
        return response.headers.getRawHeaders("location")[0]

    grant = None
    if "idp_id_token" in CONTEXT:
        endpoint, token = CONTEXT["idp_token_endpoint"], CONTEXT["idp_id_token"]
        grant = TokenExchange(endpoint, token, clientId=CONTEXT["idp_client_id"])
    elif "valid_jwt" in CONTEXT:
        grant = JWTBearer(CONTEXT["valid_jwt"])
    elif SCENARIO.startswith("auth/client-credentials"):
        grant = ClientCredentials()
    return OAuth(
        browser=None if grant else browser,
        grant=grant,
        store=folder,
        issuer=await issuerOfSecret(reactor),
        clientId=CONTEXT.get("client_id"),
        clientSecret=CONTEXT.get("client_secret"),
        privateKey=CONTEXT.get("private_key_pem"),
        clientMetadataURL="https://conformance-test.local/client-metadata.json",
        dpop=SCENARIO.startswith("auth/dpop"),
    )


async def main(reactor):
    logsIn = SCENARIO.startswith("auth/")
    with TemporaryDirectory() as folder:
        # No revision is given: the client has to find each server's era.
        connecting = connect(
            sys.argv[-1],
            oauth=await oauthFor(reactor, folder) if logsIn else None,
            reactor=reactor,
            timeout=20,
            elicit=lambda question: True,
            sample=lambda params: "Paris",
            roots=[],
        )
        async with await connecting as client:
            await (callEveryTool if logsIn else SCENARIOS[SCENARIO])(client)


if __name__ == "__main__":
    react(main)
