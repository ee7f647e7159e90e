"""What a port from the official SDK or from FastMCP leaves in a function.

Their objects are known by the names of their classes and packages, so neither is imported.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, get_args, get_origin

import attrs

from .._schema.compiler import ANYTHING
from .._schema.shape import Mismatch
from .._wire.codec import JSON, encode
from .._wire.content import Content, Result
from .._wire.errors import ProtocolError, ToolError

_PACKAGES = ("mcp", "mcp_types", "fastmcp")
_BLOCKS = frozenset(
    {"TextContent", "ImageContent", "AudioContent", "EmbeddedResource", "ResourceLink"}
)
_FILES = {"Image": "to_image_content", "Audio": "to_audio_content", "File": "to_resource_content"}
CONTENT = _BLOCKS | _FILES.keys()
_RESULTS = frozenset({"CallToolResult", "ToolResult"})
CONTENTS = frozenset({"ResourceContents", "ResourceContent", "ReadResourceContents"})
READS = frozenset({"ReadResourceResult", "ResourceResult"})
_ANY_LIST = {"type": "array", "items": {}}
_ERRORS = frozenset({"ToolError", "ResourceError", "PromptError"})


@attrs.frozen
class Block(Content):
    """Content that is in MCP's own form already."""

    wire: JSON

    def _members(self) -> JSON:
        return self.wire


@lru_cache(maxsize=1024)
def namesOf(kind: type) -> frozenset[str]:
    """Those of the class and its bases that come from either library."""
    return frozenset(
        base.__name__ for base in kind.__mro__ if base.__module__.partition(".")[0] in _PACKAGES
    )


def _mentions(annotation: Any, names: frozenset[str]) -> bool:
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and not names.isdisjoint(namesOf(kind)):
        return True
    return any(_mentions(argument, names) for argument in get_args(annotation))


def isContext(annotation: Any) -> bool:
    return _mentions(annotation, frozenset({"Context", "ServerRequestContext", "RequestContext"}))


def isInjection(default: object) -> bool:
    """Whether a default stands for a value that FastMCP or FastAPI would have supplied."""
    return any(
        base.__name__ in ("Depends", "Dependency")
        and base.__module__.partition(".")[0] in ("uncalled_for", "docket", "fastapi", "fastmcp")
        for base in type(default).__mro__
    )


def mentionsResult(annotation: Any) -> bool:
    """Whether a return annotation names their content or results, and so promises no schema."""
    return _mentions(annotation, CONTENT | _RESULTS | CONTENTS | READS)


def errorOf(error: Any) -> Any:
    """Our error for one of theirs that is meant for the client, and any other as it is."""
    kind: type = type(error)
    if not _ERRORS.isdisjoint(namesOf(kind)):
        return ToolError(str(error))
    if kind.__name__ in ("MCPError", "McpError") and namesOf(kind):
        data = error.error
        return ProtocolError(data.code, data.message, data.data)
    return error


def toolValue(value: Any, schema: JSON | None) -> Any:
    """What a tool with this output schema returned, with their results and content as ours."""
    kind: type = type(value)
    if kind is list or kind is tuple:
        return _listValue(value, schema)
    if not (names := namesOf(kind)):
        return value
    refuseQuestion(names)
    if not _RESULTS.isdisjoint(names):
        # Version 1 of the SDK has MCP's own names.
        structured = getattr(value, "structured_content", getattr(value, "structuredContent", None))
        isError = getattr(value, "is_error", getattr(value, "isError", False))
        content = [contentOf(each) for each in value.content]
        return Result(content, structured, isError=isError, meta=getattr(value, "meta", None))
    return value if CONTENT.isdisjoint(names) else contentOf(value)


def _listValue(items: Sequence[Any], schema: JSON | None) -> Any:
    """There, `-> list` is the usual annotation of a list of content."""
    if schema is not None and schema.get("properties", {}).get("result") != _ANY_LIST:
        return items
    kinds = {kind for kind in set(map(type, items)) if not CONTENT.isdisjoint(namesOf(kind))}
    if kinds or schema is not None:
        kinds |= {kind for kind in set(map(type, items)) if issubclass(kind, Content)}
    if not kinds:
        return items
    others = [item for item in items if type(item) not in kinds]
    return Result([contentOf(item) for item in items], None if schema is None else others)


def contentOf(item: Any) -> str | Content:
    names = namesOf(item.__class__)
    for name in names & _FILES.keys():
        return Block(wireOf(getattr(item, _FILES[name])()))
    if not _BLOCKS.isdisjoint(names):
        return Block(wireOf(item))
    return item if isinstance(item, str | Content) else encode(ANYTHING.dump(item)).decode()


def wireOf(model: Any) -> JSON:
    wire: JSON = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return wire


def refuseQuestion(names: frozenset[str]) -> None:
    if any(name.startswith("InputRequired") for name in names):
        raise Mismatch.of("asks a question in the SDK's way; use `await call.ask(...)`")
