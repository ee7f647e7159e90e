"""The methods of the stateless revision, which is all that the core speaks."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from twisted.internet.defer import Deferred, maybeDeferred

from .._schema.compiler import ANYTHING
from .._toolset.call import Call
from .._toolset.caller import permits
from .._toolset.entry import Entry
from .._toolset.errors import ToolError
from .._toolset.handler import Handler
from .._wire.codec import JSON, quoted
from .._wire.content import Link, block
from .._wire.errors import INVALID_PARAMS, ProtocolError, ResourceNotFound
from .._wire.headers import asText
from .._wire.messages import SERVER_INFO, TASKS, optional, present, required
from .._wire.revisions import REVISIONS
from .catalog import MAX_URI_LENGTH, page, positionOf
from .exchange import Exchange, Outcome
from .invocation import Invocation, authorize, demandTasks
from .subscriptions import listen

Method = Callable[[Exchange], Outcome]

MAX_COMPLETIONS = 100
# Computed listings stand after every declared resource.
_COMPUTED = 2**48


def discover(exchange: Exchange) -> JSON:
    core = exchange.core
    return present(
        supportedVersions=list(REVISIONS),
        capabilities=core.capabilities() | {"extensions": {TASKS: {}}},
        instructions=core.describe(),
        _meta={SERVER_INFO: core.introduction()},
        **core.catalog.hints(exchange.caller),
    )


def callTool(exchange: Exchange) -> Outcome:
    tool: Any = _named(exchange, "tools")
    arguments = optional(exchange.params, "arguments", dict)
    return Invocation(exchange, tool, tool.key).run(arguments, tool.task)


def getPrompt(exchange: Exchange) -> Outcome:
    prompt = _named(exchange, "prompts")
    return Invocation(exchange, prompt, prompt.key).run(
        optional(exchange.params, "arguments", dict)
    )


def _named(exchange: Exchange, kind: str) -> Entry:
    name = required(exchange.params, "name", str)
    entry = exchange.core.catalog.entries[kind].get(name)
    if entry is None:
        raise _unknown(kind, name)
    return entry


def _unknown(kind: str, name: str) -> ProtocolError:
    return ProtocolError(
        INVALID_PARAMS, f"{quoted(name)} is unknown; list the {kind} to see what there is"
    )


def readResource(exchange: Exchange) -> Outcome:
    uri = required(exchange.params, "uri", str)
    found = exchange.core.catalog.resourceAt(uri)
    if found is None:
        raise ResourceNotFound(uri[:MAX_URI_LENGTH])
    return Invocation(exchange, found[0], uri).run(found[1])


def listKind(kind: str, exchange: Exchange, computed: Iterable[JSON] = ()) -> JSON:
    catalog = exchange.core.catalog
    position = positionOf(optional(exchange.params, "cursor", str), kind)
    items = chain(
        catalog.after(kind, position, exchange.caller),
        (pair for pair in enumerate(computed, _COMPUTED) if pair[0] > position),
    )
    return page(kind, items, exchange.core.settings.pageSize) | catalog.hints(exchange.caller)


def listResources(exchange: Exchange) -> Outcome:
    async def compute() -> JSON:
        found: list[Any] = []
        for entry in exchange.core.catalog.templates():
            if entry.listing is not None and permits(exchange.caller, entry.scopes):
                found.extend(await _consult(exchange, entry.listing, {}))
        result = listKind("resources", exchange, found)
        result["resources"] = [_listed(item) for item in result["resources"]]
        return result

    return Deferred.fromCoroutine(compute())


def _listed(item: JSON | Link | str) -> JSON:
    if isinstance(item, dict):
        return item
    link: JSON = ANYTHING.dump(block(item if isinstance(item, Link) else Link(item)))
    del link["type"]
    return link


def complete(exchange: Exchange) -> Outcome:
    params = exchange.params
    entry = _referenced(exchange, required(params, "ref", dict))
    argument = required(params, "argument", dict)
    name, typed = required(argument, "name", str), required(argument, "value", str)
    others = optional(optional(params, "context", dict), "arguments", dict)
    completer = entry.completers.get(name)
    if completer is not None:
        first, *rest = completer.parameters
        keywords = {first: typed} | {other: optional(others, other, str) for other in rest}
        return Deferred.fromCoroutine(_consult(exchange, completer.handler, keywords)).addCallback(
            _completion
        )
    field = entry.parameters.fields.get(name)
    start = typed.strip().casefold()
    values = field.shape.suggestions() if field else []
    return _completion([value for value in values if value.casefold().startswith(start)])


def _referenced(exchange: Exchange, reference: JSON) -> Entry:
    entries = exchange.core.catalog.entries
    if reference.get("type") == "ref/prompt":
        kind, key = "prompts", required(reference, "name", str)
    elif reference.get("type") == "ref/resource":
        key = required(reference, "uri", str)
        kind = "resources" if key in entries["resources"] else "resourceTemplates"
    else:
        raise ProtocolError(INVALID_PARAMS, 'the type of "ref" must be ref/prompt or ref/resource')
    if key not in entries[kind]:
        raise _unknown(kind, key)
    authorize(exchange, entries[kind][key])
    return entries[kind][key]


def _completion(given: Iterable[Any] | None) -> JSON:
    values = [given] if isinstance(given, str) else given or []
    taken = [asText(ANYTHING.dump(value)) for value in islice(values, MAX_COMPLETIONS + 1)]
    total = len(values) if isinstance(values, list | tuple | set) else None
    completion = present(
        values=taken[:MAX_COMPLETIONS], total=total, hasMore=len(taken) > MAX_COMPLETIONS
    )
    return {"completion": completion}


async def _consult(exchange: Exchange, handler: Handler, keywords: dict[str, Any]) -> Any:
    """Run a completer or a listing."""
    call = None
    if handler.callParameter is not None:
        exchange.outbox()
        call = keywords[handler.callParameter] = Call(exchange, None)
    try:
        runner, gates = exchange.core.runner, exchange.session.gates
        return await maybeDeferred(runner.run, handler, keywords, gates, call)
    except ToolError as error:
        raise ProtocolError(INVALID_PARAMS, str(error)) from None


def _listen(exchange: Exchange) -> Outcome:
    # Task ids are never granted, since clients poll; asking for them still takes the extension.
    if "taskIds" in required(exchange.params, "notifications", dict):
        demandTasks(exchange, "subscribing to tasks")
    return listen(exchange)


SHARED_METHODS: dict[str, Method] = {
    "tools/list": partial(listKind, "tools"),
    "tools/call": callTool,
    "prompts/list": partial(listKind, "prompts"),
    "prompts/get": getPrompt,
    "resources/list": listResources,
    "resources/templates/list": partial(listKind, "resourceTemplates"),
    "resources/read": readResource,
    "completion/complete": complete,
}
STATELESS_METHODS: dict[str, Method] = SHARED_METHODS | {
    "server/discover": discover,
    "subscriptions/listen": _listen,
    "tasks/get": lambda exchange: exchange.core.backing.tasks.get(exchange),
    "tasks/update": lambda exchange: exchange.core.backing.tasks.update(exchange),
    "tasks/cancel": lambda exchange: exchange.core.backing.tasks.cancel(exchange),
}
