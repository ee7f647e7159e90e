"""What real hosts cannot take in a tool's or a prompt's definition."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs

from .._client.members import lenient
from .._schema.handwritten import Handwritten
from .._schema.shape import Unsupported
from .._wire.codec import JSON, quoted
from .._wire.headers import mirrors
from .typed import typesOf

NAME_LIMIT = 64

_UNPORTABLE = re.compile(r"[^A-Za-z0-9_-]")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


@attrs.frozen
class Finding:
    """One problem that `check` reports: what has it, what it is, and how to mend it."""

    subject: str
    problem: str
    remedy: str


def toolFindings(tools: list[JSON], serverName: str) -> Iterator[Finding]:
    for name, times in Counter(tool["name"] for tool in tools).items():
        if times > 1:
            yield Finding(
                f"tool {quoted(name)}", f"it is listed {times} times", "rename all but one"
            )
    for tool in tools:
        problems = [
            *_naming(tool["name"], serverName),
            *_described(tool),
            *_input(tool.get("inputSchema")),
            *_output(tool.get("outputSchema")),
        ]
        for problem, remedy in problems:
            yield Finding(f"tool {quoted(tool['name'])}", problem, remedy)


def promptFindings(prompts: list[JSON]) -> Iterator[Finding]:
    for prompt in prompts:
        for problem, remedy in _described(prompt):
            yield Finding(f"prompt {quoted(prompt['name'])}", problem, remedy)


def _naming(name: str, serverName: str) -> Iterator[tuple[str, str]]:
    if not name:
        yield "its name is empty", "give it one"
    if odd := dict.fromkeys(_UNPORTABLE.findall(name)):
        characters = ", ".join("a dot" if each == "." else quoted(each) for each in odd)
        yield (
            f"its name has {characters}, and models' APIs take only letters, digits, _ and -",
            f"rename it, as to {quoted(_UNPORTABLE.sub('_', name))}",
        )
    prefix = f"mcp__{_UNPORTABLE.sub('_', serverName)}__"
    if (length := len(prefix + name)) > NAME_LIMIT:
        yield (
            f"its name is too long: {length} characters after a host's prefix {quoted(prefix)}, "
            f"where the limit is {NAME_LIMIT}",
            f"shorten it, or the server's name in the host's settings, by {length - NAME_LIMIT}",
        )


def _described(item: JSON) -> Iterator[tuple[str, str]]:
    if not lenient(item, "description", str).strip():
        yield "it has no description to choose it by", "add one; in Python, a docstring"


def _input(schema: Any) -> Iterator[tuple[str, str]]:
    if type(schema) is not dict:
        yield "it has no input schema", 'publish {"type": "object", "properties": {}} at the least'
        return
    if unions := [keyword for keyword in ("anyOf", "oneOf", "allOf") if keyword in schema]:
        yield (
            f"its input schema has {unions[0]} at the top, which hosts refuse",
            "make it one object, and check the combinations in the tool",
        )
    elif schema.get("type") != "object":
        yield "its input schema is not an object at the top", 'give it "type": "object"'
    elif "properties" not in schema:
        yield 'its input schema has no "properties"', 'add "properties": {}, though it is empty'
    yield from _usable(schema, "input")
    try:
        mirrors(schema)
    except ValueError as error:
        yield f"clients over HTTP drop it: {error}", "correct or remove that mark"
    for path, part in _parts(schema, ""):
        types, where = typesOf(part), f"{quoted(path or '/', 200)} in its input schema"
        if "null" in types and len(types) > 1:
            yield (
                f"{where} is nullable, and hosts fail on both ways of saying so",
                "publish the plain type, and leave it out of required",
            )
        if "array" in typesOf({"type": part.get("type")}) and "items" not in part:
            yield f'{where} is an array without "items"', 'add "items", even if it is {}'
        if "$ref" in part and not _recurs(schema, part["$ref"]):
            yield f"{where} is a $ref, and hosts drop $defs", "write the definition inline"


def _output(schema: Any) -> Iterator[tuple[str, str]]:
    if type(schema) is dict and schema.get("type") == "object":
        yield from _usable(schema, "output")
    elif schema is not None:
        yield (
            "its output schema is not an object at the top, which older hosts require",
            'wrap the value, as in {"result": ...}',
        )


def _usable(schema: JSON, kind: str) -> Iterator[tuple[str, str]]:
    try:
        Handwritten(schema)
    except Unsupported as error:
        yield f"its {kind} schema is refused: {str(error)[:300]}", "correct the schema"


def _parts(schema: Any, path: str) -> Iterator[tuple[str, JSON]]:
    """A schema and all those inside it, each with its JSON pointer."""
    if type(schema) is list:
        for index, each in enumerate(schema):
            yield from _parts(each, f"{path}/{index}")
    elif type(schema) is dict:
        yield path, schema
        for keyword in _MAPS:
            for name, each in lenient(schema, keyword, dict).items():
                yield from _parts(each, f"{path}/{keyword}/{name}")
        for keyword in _NESTED:
            yield from _parts(schema.get(keyword), f"{path}/{keyword}")


def _recurs(root: JSON, reference: Any) -> bool:
    """Whether a definition leads back to itself, and so cannot be written inline."""
    seen: set[str] = set()
    waiting = [reference]
    while waiting:
        current = waiting.pop()
        if type(current) is not str or not current.startswith("#") or current in seen:
            continue
        seen.add(current)
        target = root
        for step in current.split("/")[1:]:
            target = lenient(target, step, dict)
        found = [part["$ref"] for _, part in _parts(target, "") if "$ref" in part]
        if reference in found:
            return True
        waiting += found
    return False
