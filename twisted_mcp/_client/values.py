"""What the client hands to its user."""

from base64 import b64decode
from typing import Any, Literal

import attrs

from .._wire.blocks import Audio, Embedded, Image, Link, Message, Text
from .._wire.codec import JSON, quoted
from .._wire.content import Content
from .members import BadReply, ifAny, lenient, member, objects

Change = Literal["tools", "prompts", "resources", "updated"]


@attrs.frozen
class Progress:
    """A report on a call that is still running."""

    done: float
    total: float | None = None
    message: str | None = None


@attrs.frozen
class Log:
    """A message for the client's log. `data` is text, or any JSON value."""

    level: str
    data: Any
    logger: str | None = None


@attrs.frozen
class Notice:
    """The list named by `kind` has changed or, for `"updated"`, the resource at `uri` has."""

    kind: Change
    uri: str | None = None


@attrs.frozen
class Question:
    """For the user: a form to fill in, described by `schema`, or else a `url` to visit."""

    message: str
    schema: JSON | None = None
    url: str | None = None


@attrs.define
class Reply:
    """A tool's result. `raw` is the JSON that the server sent."""

    raw: JSON
    _schema: JSON | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def content(self) -> list[Content]:
        """Its `Text`, `Image`, `Audio`, `Embedded` and `Link` blocks."""
        return [found for each in self._blocks() if (found := contentFrom(each)) is not None]

    @property
    def text(self) -> str:
        """Its text blocks, joined by newlines."""
        blocks = (each for each in self._blocks() if each.get("type") == "text")
        return "\n".join(member(each, "text", str) for each in blocks)

    @property
    def structured(self) -> Any:
        """Its structured content, or `None`."""
        return self.raw.get("structuredContent")

    @property
    def value(self) -> Any:
        """What the tool returned: the structure, out of its `{"result": ...}`, or else the text."""
        structured = self.structured
        if structured is None:
            return self.text
        isWrapped = type(structured) is dict and structured.keys() == {"result"}
        if isWrapped and self._schema is not None:
            isWrapped = lenient(self._schema, "properties", dict).keys() == {"result"}
        return structured["result"] if isWrapped else structured

    def _blocks(self) -> list[JSON]:
        return objects(self.raw, "content") if self.raw.get("content") else []


def contentFrom(block: JSON) -> Content | None:
    """`None` for a kind of content that a later revision may add."""
    common: JSON = {
        "annotations": ifAny(block, "annotations", dict),
        "meta": ifAny(block, "_meta", dict),
    }
    match block.get("type"):
        case "text":
            return Text(member(block, "text", str), **common)
        case "image":
            return Image(_bytes(block, "data"), member(block, "mimeType", str), **common)
        case "audio":
            return Audio(_bytes(block, "data"), member(block, "mimeType", str), **common)
        case "resource":
            return attrs.evolve(embeddedFrom(member(block, "resource", dict)), **common)
        case "resource_link":
            for key in ("name", "title", "description", "mimeType"):
                common[key] = ifAny(block, key, str)
            return Link(member(block, "uri", str), size=ifAny(block, "size", int), **common)
    return None


def embeddedFrom(contents: JSON) -> Embedded:
    isBinary = contents.get("blob") is not None
    data = _bytes(contents, "blob") if isBinary else member(contents, "text", str)
    uri = member(contents, "uri", str)
    return Embedded(
        uri, data, ifAny(contents, "mimeType", str), meta=ifAny(contents, "_meta", dict)
    )


def contentsFrom(result: JSON) -> list[Embedded]:
    return [embeddedFrom(each) for each in objects(result, "contents")]


def messagesFrom(result: JSON) -> list[Message]:
    messages = []
    for turn in objects(result, "messages"):
        if turn.get("role") not in ("user", "assistant"):
            raise BadReply(f"the server sent a message with the role {quoted(turn.get('role'))}")
        if (content := contentFrom(member(turn, "content", dict))) is not None:
            messages.append(Message(content, turn["role"]))
    return messages


def _bytes(source: JSON, name: str) -> bytes:
    text = "".join(member(source, name, str).split())
    try:
        # Some servers leave out the padding, or use the alphabet that is meant for URLs.
        return b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
    except ValueError:
        raise BadReply(f'the server sent a "{name}" that is not Base64') from None
