"""The parsers that we wrote, each as a function of arbitrary bytes that asserts what must hold.

`python -m tests.abuse.targets NAME [libFuzzer's options]` fuzzes one.
"""

import json
import re
import sys
from collections import Counter
from contextlib import suppress
from urllib.parse import quote

import atheris

with atheris.instrument_imports(include=["twisted_mcp"]):
    from twisted.internet.defer import Deferred
    from twisted.internet.task import Clock
    from twisted.internet.testing import StringTransport
    from twisted.logger import LogLevel, globalLogPublisher

    from twisted_mcp import Call, MessageProtocol, Server, Toolset
    from twisted_mcp._schema.templates import Template
    from twisted_mcp._server.sealing import BadSeal, Sealer
    from twisted_mcp._wire.events import EventParser, EventTooLong

from ..support.wire import Transport, initializeParams, statelessMeta

failures = []
globalLogPublisher.addObserver(
    lambda event: failures.append(event) if event["log_level"] >= LogLevel.error else None
)


def chunks(data):
    """The first byte says how the rest is cut."""
    size = data[0] % 17 + 1 if data else 1
    return [data[start : start + size] for start in range(1, len(data), size)]


def framing(data):
    def received(pieces):
        seen = []
        protocol = MessageProtocol(maxLineBytes=40)
        protocol.messageReceived = seen.append
        protocol.badLineReceived = lambda line, error: seen.append(error.code)
        protocol.makeConnection(StringTransport())
        for piece in [*pieces, b"\n"]:
            protocol.dataReceived(piece)
        return seen

    assert received(chunks(data)) == received([data[1:]])


tools = Toolset()


@tools.tool(task="optional")
async def tool(call: Call, n: int = 0, rows: list[dict[str, float]] | None = None) -> int:
    call.progress(1)
    call.log("here")
    if n == 1:
        await call.ask("Which?", int, key="k")
    return await Deferred() if n == 2 else n


@tools.resource("r://{a}/{+b}{?c}")
def resource(a: int, b: str, c: bool = False) -> str:
    return b


@tools.prompt
def prompt(n: int = 0) -> str:
    return str(n)


METHODS = """initialize ping server/discover tools/list tools/call prompts/list prompts/get
resources/list resources/templates/list resources/read resources/subscribe resources/unsubscribe
completion/complete subscriptions/listen logging/setLevel tasks/get tasks/update tasks/cancel
notifications/initialized""".split()  # noqa: SIM905
WORDS = """name arguments uri cursor ref type argument value context notifications level taskId n
resourceSubscriptions toolsListChanged inputResponses requestState protocolVersion capabilities k
progressToken action accept content rows tool prompt ref/prompt ref/resource r://1/x?c=true debug
r://{a}/{+b}{?c} 2025-03-26 2025-11-25 elicitation extensions io.modelcontextprotocol/tasks _meta
io.modelcontextprotocol/logLevel io.modelcontextprotocol/protocolVersion jsonrpc params""".split()  # noqa: SIM905


def anyValue(source, depth=0):
    kind = source.ConsumeIntInRange(0, 7 if depth < 4 else 5)
    if kind >= 6:
        items = [anyValue(source, depth + 1) for _ in range(source.ConsumeIntInRange(0, 3))]
        return items if kind == 6 else {source.PickValueInList(WORDS): item for item in items}
    return [
        lambda: source.PickValueInList(WORDS),
        lambda: source.ConsumeUnicode(6),
        lambda: source.ConsumeIntInRange(-1, 3),
        lambda: source.PickValueInList([None, True, False, 1.5, 10**400, {}]),
        lambda: source.PickValueInList(["tool", "prompt"]),
        lambda: {"action": "accept", "content": {"value": 1}},
    ][kind]()


def anyMessage(source):
    params = {}
    if source.ConsumeBool():
        able = {"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
        params["_meta"] = statelessMeta(able if source.ConsumeBool() else {"elicitation": {}})
    message = {
        "jsonrpc": "2.0",
        "id": source.ConsumeIntInRange(0, 3),
        "method": source.PickValueInList(METHODS),
        "params": params,
    }
    for _ in range(source.ConsumeIntInRange(0, 4)):
        place = source.PickValueInList([params, params, params, params.get("_meta"), message])
        if isinstance(place, dict):
            place[source.PickValueInList(WORDS)] = anyValue(source)
    return message


def messages(data):
    """Every request is answered once, by the time the server has closed, and never by a fault."""
    source = atheris.FuzzedDataProvider(data)
    clock = Clock()
    server = Server(tools, reactor=clock)
    transport = Transport()
    transport.protocol = server.factory().buildProtocol(None)
    transport.protocol.makeConnection(transport)
    sent = [anyMessage(source) for _ in range(source.ConsumeIntInRange(1, 4))]
    if source.ConsumeBool():
        params = initializeParams("2025-11-25", {"elicitation": {}})
        sent.insert(0, {"jsonrpc": "2.0", "id": 9, "method": "initialize", "params": params})
    for message in sent:
        transport.protocol.dataReceived(json.dumps(message).encode() + b"\n")
    server.close()
    replies = [
        each for each in map(json.loads, transport.value().splitlines()) if "method" not in each
    ]
    assert Counter(each["id"] for each in replies) == Counter(each["id"] for each in sent)
    assert not clock.getDelayedCalls()


def templates(data):
    """What a template matches expands back to a URI that matches alike."""
    source = atheris.FuzzedDataProvider(data)
    parts = ["{a}", "{b}", "{+c}", "{?d,e}", "/", "-", ".", "/x/", "{", "}"]
    text = "s:" + "".join(
        source.PickValueInList(parts) for _ in range(source.ConsumeIntInRange(0, 6))
    )
    uri = "s:" + source.ConsumeString(60)
    try:
        template = Template(text)
    except ValueError:
        return
    found = template.match(uri)
    if found is None:
        return
    assert set(template.path) <= set(found) <= set(template.variables)

    def escaped(value):
        return "".join(f"%{byte:02X}" for byte in value.encode())

    with suppress(UnicodeError):
        path = re.sub(r"\{\+?(\w)\}", lambda name: escaped(found[name[1]]), text.partition("{?")[0])
        query = "&".join(f"{name}={quote(found[name], safe='')}" for name in found if name in "de")
        assert template.match(path + "?" * bool(query) + query) == found


def events(data):
    def received(pieces):
        parser, seen = EventParser(40), []
        try:
            for piece in pieces:
                for event in parser.feed(piece):
                    seen.append(event)
        except EventTooLong:
            seen.append("too long")
        return seen, parser.lastId, parser.retry

    assert received(chunks(data)) == received([data[1:]])


def sealing(data):
    """A value comes back as it went, and nothing else opens."""
    source = atheris.FuzzedDataProvider(data)
    sealer = Sealer(["one secret for the fuzzer"])
    value, binding = anyValue(source), anyValue(source)
    sealed = sealer.seal(value, binding, 100)
    assert sealer.open(sealed, binding, 0) == json.loads(json.dumps(value))
    start = source.ConsumeIntInRange(0, len(sealed))
    end = source.ConsumeIntInRange(start, len(sealed))
    changed = sealed[:start] + source.ConsumeUnicode(8) + sealed[end:]
    attempts = [(sealed, [binding], 0), (sealed, binding, 101), (changed, binding, 0)]
    for attempt in attempts[: 2 + (changed != sealed)]:
        with suppress(BadSeal):
            sealer.open(*attempt)
            raise AssertionError(f"{attempt} was accepted")


def main():
    chosen = globals()[sys.argv.pop(1)]

    def once(data):
        chosen(data)
        assert not failures, failures

    atheris.Setup(sys.argv, once)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
