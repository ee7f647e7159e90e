"""What a ported prompt or resource returns, as our messages and contents. See `porting`."""

from base64 import b64decode
from typing import Any

from .._wire.blocks import Embedded, Message
from .._wire.content import block
from .porting import CONTENT, CONTENTS, READS, Block, contentOf, namesOf, refuseQuestion, wireOf


def promptValue(value: Any) -> tuple[Any, str | None]:
    """What a prompt returned, as our messages, with the description if it has one."""
    description, names = None, namesOf(value.__class__)
    refuseQuestion(names)
    if names & {"GetPromptResult", "PromptResult"}:
        value, description = value.messages, value.description
    items = value if isinstance(value, list | tuple) else [value]
    return [_message(item) for item in items], description


def resourceValue(value: Any, uri: str) -> Any:
    """What a resource returned, with their contents as ours."""
    names = namesOf(value.__class__)
    refuseQuestion(names)
    if not READS.isdisjoint(names):
        return [resourceValue(each, uri) for each in value.contents]
    if type(value) is list and value and namesOf(value[0].__class__) & (CONTENTS | CONTENT):
        return [resourceValue(each, uri) for each in value]
    if names & {"ResourceContent", "ReadResourceContents"}:
        return Embedded(uri, value.content, value.mime_type, meta=getattr(value, "meta", None))
    if names.isdisjoint(CONTENTS | CONTENT):
        return value
    wire = wireOf(value) if "ResourceContents" in names else block(contentOf(value))
    wire = wire.get("resource", wire)
    data = wire["text"] if "text" in wire else b64decode(wire.get("blob") or wire["data"])
    return Embedded(wire.get("uri", uri), data, wire.get("mimeType"), meta=wire.get("_meta"))


def _message(item: Any) -> Any:
    names = namesOf(item.__class__)
    if names & {"Message", "PromptMessage"}:
        return Message(contentOf(item.content), item.role)
    if type(item) is dict and item.keys() == {"role", "content"}:
        content = item["content"]
        isBlock = type(content) is dict and "type" in content
        return Message(Block(content) if isBlock else contentOf(content), item["role"])
    return item if CONTENT.isdisjoint(names) else contentOf(item)
