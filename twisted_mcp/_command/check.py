"""`check`: what will fail in real hosts. It calls no tool."""

from typing import Any

import attrs
from twisted.internet.defer import Deferred

from .._client.child import GRACE_SECONDS
from .._client.client import Client
from .._client.errors import BadReply, Disconnected, TimedOut
from .._client.listing import everything
from .._client.process import ProcessTransport
from .._wire.codec import JSON, decode, quoted
from .._wire.errors import ProtocolError
from .._wire.messages import classify
from .._wire.revisions import NEWEST_HANDSHAKE, REVISIONS
from .commands import Job, offered
from .portability import Finding, promptFindings, toolFindings
from .views import SHOWS_VIEWS, viewFindings


@attrs.define
class _Noise:
    """Watches for what the server writes that is not protocol."""

    lines: int = 0
    first: str = ""

    def __call__(self, direction: str, line: bytes) -> None:
        if direction == "in" and line.strip() and not _isProtocol(line):
            self.lines += 1
            self.first = self.first or line[:400].decode(errors="replace").strip()


async def check(job: Job) -> int:
    job.expectNoMore()
    noise = _Noise()
    findings: list[Finding] = []
    tools: list[JSON] = []
    try:
        async with await job.connect(trace=noise, declaredExtensions=SHOWS_VIEWS) as client:
            tools = await _listed(client, "tools")
            name = job.given.name or str(client.info.get("name", "server"))
            findings += toolFindings(tools, name)
            findings += await viewFindings(client, tools)
            findings += promptFindings(await _listed(client, "prompts"))
    except (TimedOut, Disconnected) as error:
        if not noise.lines:
            raise
        findings.append(Finding("server", str(error), "remove the noise, and check again"))
    else:
        findings += _lingering(client)
        if job.given.revision is None and REVISIONS[client.revision].stateless:
            findings += await _handshakeFindings(job)
    if noise.lines and job.target.address is None:
        problem = f"stdout has noise: {_some(noise.lines, 'line')}, first {quoted(noise.first)}"
        findings.insert(0, Finding("server", problem, "print and log to stderr instead"))
    _report(job, findings, len(tools))
    return 1 if findings else 0


async def _listed(client: Client, kind: str) -> list[JSON]:
    # Not `client.tools`, which drops tools with faulty header marks. We have to report those.
    session = client._session
    listing = session.run(kind, None, lambda _: Deferred.fromCoroutine(everything(session, kind)))
    return await offered(client, kind, listing)


def _lingering(client: Client) -> list[Finding]:
    transport = client._session.transport
    if not isinstance(transport, ProcessTransport) or not transport.child.signalled:
        return []
    problem = f"it did not exit within {GRACE_SECONDS:g} s of the end of input"
    remedy = "exit when stdin closes, or every host that quits leaves a process behind"
    return [Finding("server", problem, remedy)]


async def _handshakeFindings(job: Job) -> list[Finding]:
    try:
        client = await job.connect(revision=NEWEST_HANDSHAKE.name)
    except (ProtocolError, BadReply, Disconnected, TimedOut) as error:
        problem = f"hosts that open with initialize cannot connect: {error}"
        return [Finding("server", problem, f"serve {NEWEST_HANDSHAKE.name} as well")]
    await client.close()
    return []


def _report(job: Job, findings: list[Finding], tools: int) -> None:
    if job.given.json:
        job.terminal.sayJSON({"tools": tools, "problems": list(map(attrs.asdict, findings))})
        return
    for finding in findings:
        job.terminal.say(f"{finding.subject}: {finding.problem}\n    remedy: {finding.remedy}")
    job.terminal.say(f"Checked {_some(tools, 'tool')}: {_some(len(findings), 'problem')}.")


def _some(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _isProtocol(line: bytes) -> bool:
    try:
        value: Any = decode(line)
        messages = value if type(value) is list and value else [value]
        return all(classify(each) and each.get("jsonrpc") == "2.0" for each in messages)
    except ProtocolError:
        return False
