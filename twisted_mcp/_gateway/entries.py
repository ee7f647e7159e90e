"""An upstream's definitions as entries. Each is kept as it came, unless that would harm others."""

import re
from hashlib import sha256
from typing import Any, Self, cast

import attrs

from .._client.members import lenient
from .._schema.templates import Template
from .._toolset.entry import Entry
from .._toolset.handler import Handler
from .._toolset.invoker import Invoker
from .._toolset.prompts import Prompt
from .._toolset.resources import Resource, ResourceTemplate
from .._toolset.tools import Tool
from .._wire.codec import JSON
from .._wire.headers import mirrors, withoutMarks
from .._wire.revisions import NO_VERSION

KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "resourceTemplates": "uriTemplate"}
BY_NAME = {"tools/call": "tools", "prompts/get": "prompts"}
# In an entry's `extensionOptions`: the name that the upstream knows it by.
ORIGINAL = "upstream's own name"
# In a tool's: whether it runs only as a task of revision 2025-11-25.
OLD_TASK = "needs a task"
# Where early versions of MCP Apps name a view, in a tool's `_meta`.
OLD_VIEW = "ui/resourceUri"

# Some hosts drop a whole list for one member of the wrong type.
_TYPES = {
    **dict.fromkeys(("title", "description", "mimeType", "websiteUrl"), str),
    **dict.fromkeys(("annotations", "_meta", "outputSchema", "execution"), dict),
    **dict.fromkeys(("icons", "arguments"), list),
    "size": int,
}
# Models' APIs refuse a whole request if any tool in it has a longer name.
_LONGEST_NAME = 64


def shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    digest = sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{name[: _LONGEST_NAME - len(digest) - 1]}_{digest}"


class VerbatimInvoker(Invoker):
    """Neither validates nor converts: that is for the upstream and for the client."""

    isVerbatim = True

    def prepare(self, arguments: JSON, params: JSON, ignoreExtras: bool) -> dict[str, Any]:
        return {"arguments": arguments}

    def present(self, value: Any, target: str) -> JSON:
        return cast("JSON", value)


class _Foreign:
    """Takes a prefix whatever its name is. One that the prefix leaves too long is shortened."""

    __slots__ = ()

    def prefixed(self: Any, prefix: str) -> Any:
        entry = self.under(prefix)
        if (name := shortened(entry.key)) == entry.key:
            return entry
        return attrs.evolve(entry, key=name, definition=entry.definition | {"name": name})


@attrs.frozen(kw_only=True, eq=False)
class RelayedTool(_Foreign, Tool):
    """A tool of an upstream's."""


@attrs.frozen(kw_only=True, eq=False)
class RelayedPrompt(_Foreign, Prompt):
    """A prompt of an upstream's."""


@attrs.frozen(kw_only=True, eq=False)
class UpstreamEntry(Entry):
    """The upstream itself, for requests that name no entry. No client sees it.

    As an entry it has the prefix and the scopes of every mount that it is reached through.
    """

    kind = "upstreams"
    # What all of its names are known to begin with here. A transform may have renamed them.
    namePrefix: str = ""

    def prefixed(self, prefix: str) -> Self:
        return attrs.evolve(self.under(prefix), namePrefix=f"{prefix}_{self.namePrefix}")

    def behindTransform(self) -> Self:
        return attrs.evolve(self, namePrefix="")


class LooseTemplate(Template):
    """For a template that we could not take apart. It matches by the text between variables."""

    def __init__(self, text: str) -> None:
        self._pieces = re.split(r"\{[^}]*\}", text)

    def match(self, uri: str) -> dict[str, Any] | None:
        first, *others = self._pieces
        position = len(first) if first and uri.startswith(first) else -1
        for piece in others:
            if position >= 0 and (position := uri.find(piece, position)) >= 0:
                position += len(piece)
        return {} if position >= 0 else None


def repaired(kind: str, given: JSON) -> JSON:
    """Raises `RecursionError` for a schema that is too deep to look through."""
    definition = _wellTyped(given)
    if kind == "tools":
        schema = definition.get("inputSchema")
        definition["inputSchema"] = (schema if type(schema) is dict else {}) | {"type": "object"}
        try:
            mirrors(definition["inputSchema"])
        except ValueError:
            # A client on HTTP would have to drop the tool.
            definition["inputSchema"] = withoutMarks(definition["inputSchema"])
    elif type(definition.get("name")) is not str:
        definition["name"] = definition[KEYS[kind]]
    return definition


def repairedInfo(given: JSON, name: str) -> JSON:
    """A `serverInfo`, with the two members that hosts demand. `name` is for one that has none."""
    version = given.get("version")
    version = str(version) if isinstance(version, str | int | float) else NO_VERSION
    return _wellTyped(given) | {"name": lenient(given, "name", str) or name, "version": version}


def _wellTyped(given: JSON) -> JSON:
    return {name: it for name, it in given.items() if type(it) is _TYPES.get(name, type(it))}


def viewOf(tool: JSON) -> str:
    """The URI of a tool's view, or nothing."""
    meta = lenient(tool, "_meta", dict)
    return lenient(lenient(meta, "ui", dict), "resourceUri", str) or lenient(meta, OLD_VIEW, str)


def entryOf(kind: str, given: JSON, handler: Handler) -> Entry:
    """`given` has been `repaired`."""
    key, definition = given[KEYS[kind]], dict(given)
    options: JSON = {ORIGINAL: key}
    if kind == "tools" and (execution := definition.pop("execution", None)):
        # The gateway makes that task itself, so a client must not be told to.
        options[OLD_TASK] = execution.get("taskSupport") == "required"
        if execution.get("taskSupport") in (None, "forbidden"):
            definition = dict(given)
    noun = kind.removesuffix("Templates").removesuffix("s")
    fields: JSON = {
        "key": key,
        "definition": definition,
        "handler": attrs.evolve(handler, label=f'{noun} "{key}"'),
        "invoker": VerbatimInvoker(),
        "extensionOptions": options,
    }
    if kind == "tools":
        return RelayedTool(mirrors=mirrors(definition["inputSchema"]), **fields)
    if kind == "resourceTemplates":
        try:
            return ResourceTemplate(template=Template(key), **fields)
        except ValueError:
            return ResourceTemplate(template=LooseTemplate(key), **fields)
    return RelayedPrompt(**fields) if kind == "prompts" else Resource(**fields)
