"""The subcommands that use a server: `list`, `call`, `read` and `prompt`."""

import sys
from argparse import Namespace
from difflib import get_close_matches
from math import inf
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from .._client.client import Client
from .._client.errors import BadReply, ToolFailed
from .._client.members import lenient
from .._client.values import Log, contentsFrom
from .._platform.standard import isTerminal
from .._wire.codec import JSON, encode
from .._wire.errors import ProtocolError
from .._wire.messages import present
from .asking import Interviewer
from .browsing import Browser, hasPerson
from .keyboard import Keyboard
from .showing import contentText, overview, promptText, replyText
from .target import Target
from .terminal import Terminal, UsageError, oneLine
from .typed import argumentsOf, tidy
from .views import SHOWS_VIEWS

_KEPT_CHARACTERS = 20_000
_SKILLS = "io.modelcontextprotocol/skills"


@attrs.define
class Job:
    """One run of a subcommand: the flags that were `given`, its server and its terminal."""

    reactor: Any
    terminal: Terminal
    given: Namespace
    target: Target
    _keyboard: Keyboard
    # The end of what a spawned server wrote to stderr, unless that was shown as it came.
    serverLog: str = ""

    def connect(self, **options: Any) -> Deferred[Client]:
        given = self.given
        settings: JSON = {
            "reactor": self.reactor,
            "name": "twisted-mcp",
            "revision": given.revision,
            "elicit": Interviewer(self._keyboard, self.terminal),
            "roots": given.root or None,
            "log": self._logged,
            "logLevel": "debug" if given.verbose else "info",
            **present(timeout=given.timeout, maxMessageBytes=given.max_message_bytes),
        }
        if self.target.usesLogin:
            from .._client.oauth.options import OAuth

            browser = Browser(self._keyboard, self.terminal) if hasPerson() else None
            settings["oauth"] = OAuth(browser=browser)
        return self.target.connect(self.serverWrote, **settings | options)

    @property
    def requestOptions(self) -> JSON:
        """For the main request, which by default has no time limit: the user can interrupt it."""
        return {"progress": self.terminal.progress, "timeout": self.given.timeout or inf}

    def first(self, what: str) -> str:
        if not self.given.words:
            raise UsageError(f"{self.given.subcommand} needs {what}")
        return tidy(self.given.words.pop(0))

    def expectNoMore(self) -> None:
        if self.given.words:
            raise UsageError(
                f"{self.given.words[0]!r} is not expected; a server's command goes after --"
            )

    def serverWrote(self, text: str) -> None:
        if self.given.verbose:
            self.terminal.note(text, end="")
        else:
            self.serverLog = (self.serverLog + text)[-_KEPT_CHARACTERS:]

    def _logged(self, entry: Log) -> None:
        text = entry.data if isinstance(entry.data, str) else encode(entry.data).decode()
        self.terminal.note(f"[{oneLine(entry.level)}] {text}")


async def listEverything(job: Job) -> int:
    job.expectNoMore()
    async with await job.connect(declaredExtensions=SHOWS_VIEWS) as client:
        failures: list[Exception] = []

        async def listed(capability: str, listing: Deferred[list[JSON]]) -> list[JSON]:
            """One list that fails does not hide the others."""
            try:
                return await offered(client, capability, listing)
            except (ProtocolError, BadReply) as error:
                failures.append(error)
                return []

        listing = {
            "server": client.info,
            "revision": client.revision,
            "instructions": client.instructions,
            "tools": await listed("tools", client.tools()),
            "resources": await listed("resources", client.resources()),
            "resourceTemplates": await listed("resources", client.templates()),
            "prompts": await listed("prompts", client.prompts()),
        }
        if _SKILLS in lenient(client.capabilities, "extensions", dict):
            listing["skills"] = await listed("extensions", client.skills())
        if job.given.json and not failures:
            job.terminal.sayJSON(listing)
        elif not job.given.json:
            job.terminal.say("\n".join(overview(listing, isWhole=not failures)))
        if failures:
            raise failures[0]
    return 0


async def offered(client: Client, capability: str, listing: Deferred[list[JSON]]) -> list[JSON]:
    """The items of `listing`, or none if the server refuses it and never claimed `capability`."""
    try:
        return await listing
    except ProtocolError:
        if capability in client.capabilities:
            raise
        return []


async def callTool(job: Job) -> int:
    name = job.first("the name of a tool")
    async with await job.connect() as client:
        tools = {tool["name"]: tool for tool in await offered(client, "tools", client.tools())}
        schema = lenient(tools.get(name, {}), "inputSchema", dict)
        arguments = argumentsOf(job.given.words, schema)
        try:
            reply = await client.call(name, arguments, **job.requestOptions)
        except (ToolFailed, ProtocolError) as error:
            if name not in tools and (near := get_close_matches(name.lower(), tools, 1)):
                job.terminal.note(f"The server lists no tool {name!r}; it has {near[0]!r}.")
            if isinstance(error, ToolFailed) and job.given.json:
                job.terminal.sayJSON(error.reply.raw)
            raise
        if job.given.json:
            job.terminal.sayJSON(reply.raw)
        elif text := replyText(reply):
            job.terminal.say(text)
    return 0


async def readResource(job: Job) -> int:
    uri = job.first("the URI of a resource")
    job.expectNoMore()
    if job.given.raw and (job.given.json or isTerminal(sys.stdout)):
        raise UsageError("--raw writes to a file or a pipe, and does not go with --json")
    async with await job.connect() as client:
        result = await client.request("resources/read", {"uri": uri}, **job.requestOptions)
        if job.given.json:
            job.terminal.sayJSON(result)
        elif job.given.raw:
            for data in (part.data for part in contentsFrom(result)):
                sys.stdout.buffer.write(
                    data.encode(errors="replace") if isinstance(data, str) else data
                )
            sys.stdout.flush()
        else:
            job.terminal.say("\n".join(map(contentText, contentsFrom(result))))
    return 0


async def getPrompt(job: Job) -> int:
    name = job.first("the name of a prompt")
    arguments = {
        key: value if isinstance(value, str) else encode(value).decode()
        for key, value in argumentsOf(job.given.words, None).items()
    }
    async with await job.connect() as client:
        params = {"name": name, "arguments": arguments}
        result = await client.request("prompts/get", params, **job.requestOptions)
        if job.given.json:
            job.terminal.sayJSON(result)
        else:
            job.terminal.say(promptText(result))
    return 0
