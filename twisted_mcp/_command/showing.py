"""A server's definitions and results, as text for a person."""

from collections.abc import Iterator

from .._client.members import lenient, member, objects
from .._client.values import Reply, contentFrom
from .._wire.blocks import Audio, Embedded, Image, Link, Text
from .._wire.codec import JSON, dumps, quoted
from .._wire.content import Content
from .terminal import oneLine
from .typed import typesOf
from .views import viewLines

_HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive"}
_DEEPEST_SHOWN = 2


def overview(listing: JSON, isWhole: bool = True) -> Iterator[str]:
    server = listing["server"]
    name = oneLine(f"{server.get('name', 'A server with no name')} {server.get('version', '')}")
    yield f"{name} (MCP {listing['revision']})"
    yield from _indented(listing["instructions"], 2)
    skills = listing.get("skills", [])
    ofSkills = {file.get("uri") for each in skills for file in _filesOf(each)}
    listing = listing | {
        "resources": [it for it in listing["resources"] if it["uri"] not in ofSkills]
    }
    sections = {
        "Tools": [_tool(each) for each in listing["tools"]],
        "Resources": [_resource(each, "uri") for each in listing["resources"]]
        + [_resource(each, "uriTemplate") for each in listing["resourceTemplates"]],
        "Prompts": [_prompt(each) for each in listing["prompts"]],
        "Skills": [_skill(each) for each in skills],
    }
    for title, items in sections.items():
        yield from ["", title] if items else ()
        for item in items:
            yield from item
    if isWhole and not any(sections.values()):
        yield "It has no tools, resources or prompts."


def replyText(reply: Reply) -> str:
    blocks = objects(reply.raw, "content") if reply.raw.get("content") else []
    parts = [_blockText(each) for each in blocks]
    if not reply.content and reply.structured is not None:
        parts.append(dumps(reply.structured, indent=2, ensure_ascii=False))
    return "\n".join(parts)


def promptText(result: JSON) -> str:
    turns = objects(result, "messages")
    return "\n\n".join(
        f"{member(each, 'role', str)}: {_blockText(member(each, 'content', dict))}"
        for each in turns
    )


def _blockText(block: JSON) -> str:
    if (content := contentFrom(block)) is None:
        return f"[content of the unknown type {quoted(block.get('type'))}; --json shows it]"
    return contentText(content)


def contentText(content: str | Content) -> str:
    match content:
        case Text(text) | Embedded(_, str(text)):
            return text
        case Image(data, mimeType) | Audio(data, mimeType):
            return f"[{oneLine(mimeType)}, {len(data)} bytes]"
        case Embedded(uri, data, mimeType):
            return f"[{oneLine(uri)}: {oneLine(mimeType or 'binary')}, {len(data)} bytes]"
        case Link(uri):
            return f"[link to {oneLine(uri)}]"
    return str(content)


def _tool(tool: JSON) -> Iterator[str]:
    schema = lenient(tool, "inputSchema", dict)
    fields = lenient(schema, "properties", dict)
    annotations = lenient(tool, "annotations", dict)
    hints = "".join(f" [{word}]" for key, word in _HINTS.items() if annotations.get(key) is True)
    yield "  " + oneLine(f"{tool['name']}({_members(schema)}){hints}")
    yield from _indented(tool.get("description"), 6)
    for name in fields:
        if description := lenient(fields, name, dict).get("description"):
            yield "      " + oneLine(f"{name}: {description}")
    yield from ("      " + oneLine(line) for line in viewLines(tool))


def _members(schema: JSON, depth: int = 0) -> str:
    fields, required = lenient(schema, "properties", dict), lenient(schema, "required", list)
    return ", ".join(
        _member(name, lenient(fields, name, dict), name in required, depth) for name in fields
    )


def _member(name: str, field: JSON, isRequired: bool, depth: int) -> str:
    kind = _type(field, depth)
    if "default" in field:
        return f"{name}: {kind} = {dumps(field['default'], ensure_ascii=False)}"
    return f"{name}{'' if isRequired else '?'}: {kind}"


def _type(field: JSON, depth: int) -> str:
    if choices := lenient(field, "enum", list):
        return "|".join(dumps(each, ensure_ascii=False) for each in choices)
    if field.get("type") == "array":
        return f"[{_type(lenient(field, 'items', dict), depth)}]"
    if depth < _DEEPEST_SHOWN and lenient(field, "properties", dict):
        return f"{{{_members(field, depth + 1)}}}"
    return "|".join(typesOf(field)) or lenient(field, "$ref", str).rpartition("/")[2] or "any"


def _resource(resource: JSON, key: str) -> Iterator[str]:
    kind = f" ({resource['mimeType']})" if resource.get("mimeType") else ""
    yield "  " + oneLine(resource[key] + kind)
    yield from _indented(resource.get("description") or resource.get("name"), 6)


def _prompt(prompt: JSON) -> Iterator[str]:
    arguments = [each for each in lenient(prompt, "arguments", list) if type(each) is dict]
    names = (f"{each.get('name')}{'' if each.get('required') else '?'}" for each in arguments)
    yield "  " + oneLine(f"{prompt['name']}({', '.join(names)})")
    yield from _indented(prompt.get("description"), 6)


def _skill(skill: JSON) -> Iterator[str]:
    frontmatter, count = lenient(skill, "frontmatter", dict), len(_filesOf(skill))
    files = f", {count} files" if count > 1 else ""
    yield "  " + oneLine(f"{frontmatter.get('name', '')} ({skill['uri']}{files})")
    yield from _indented(frontmatter.get("description"), 6)


def _filesOf(skill: JSON) -> list[JSON]:
    files = lenient(skill, "resources", list)
    return [each for each in files if type(each) is dict and type(each.get("uri")) is str]


def _indented(text: object, depth: int) -> Iterator[str]:
    for line in str(text or "").strip().split("\n"):
        if line.strip():
            yield " " * depth + line.rstrip()
