"""The kinds of content that results and prompts carry, and the messages of a conversation."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, Literal

import attrs

from .codec import JSON, quoted
from .content import Content, block, must
from .messages import present

_STRING = must("a string", str)
_TEXT = must("a string", str | None)
_FILE = must("bytes, as from Path.read_bytes()", bytes)


_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml", "tif": "tiff", "mp3": "mpeg", "m4a": "mp4"}


def _mimeType(kind: str, given: str) -> str:
    """The SDK takes a format, such as "png", which a host would reject as a type."""
    if not isinstance(given, str) or "/" in given:
        return given
    if not (name := given.strip().removeprefix(".").lower()).isalnum():
        raise ValueError(f'{quoted(given)} is not a MIME type, such as "{kind}/..."')
    return f"{kind}/{_SUBTYPES.get(name, name)}"


def _imageType(given: str) -> str:
    return _mimeType("image", given)


def _audioType(given: str) -> str:
    return _mimeType("audio", given)


@attrs.frozen
class Text(Content):
    """Text. A plain `str` does as well, unless it needs `annotations` or `meta`."""

    text: str = attrs.field(validator=_STRING)

    def _members(self) -> JSON:
        return {"type": "text", "text": self.text}


@attrs.frozen
class Image(Content):
    """An image, from the bytes of its file."""

    data: bytes = attrs.field(validator=_FILE, repr=False)
    mimeType: str = attrs.field(converter=_imageType, validator=_STRING)

    def _members(self) -> JSON:
        return {"type": "image", "data": b64encode(self.data).decode(), "mimeType": self.mimeType}


@attrs.frozen
class Audio(Content):
    """A sound, from the bytes of its file."""

    data: bytes = attrs.field(validator=_FILE, repr=False)
    mimeType: str = attrs.field(converter=_audioType, validator=_STRING)

    def _members(self) -> JSON:
        return {"type": "audio", "data": b64encode(self.data).decode(), "mimeType": self.mimeType}


@attrs.frozen
class Embedded(Content):
    """A resource together with what it holds, text or bytes."""

    uri: str = attrs.field(validator=_STRING)
    data: str | bytes = attrs.field(validator=must("text or bytes", str | bytes), repr=False)
    mimeType: str | None = attrs.field(default=None, validator=_TEXT)

    def _contents(self) -> JSON:
        if isinstance(self.data, str):
            return present(uri=self.uri, mimeType=self.mimeType, text=self.data)
        return present(uri=self.uri, mimeType=self.mimeType, blob=b64encode(self.data).decode())

    def _members(self) -> JSON:
        return {"type": "resource", "resource": self._contents()}


@attrs.frozen
class Link(Content):
    """A pointer to a resource, in a result or in a computed listing."""

    uri: str = attrs.field(validator=_STRING)
    name: str | None = attrs.field(default=None, validator=_TEXT)
    title: str | None = attrs.field(default=None, validator=_TEXT, kw_only=True)
    description: str | None = attrs.field(default=None, validator=_TEXT, kw_only=True)
    mimeType: str | None = attrs.field(default=None, validator=_TEXT, kw_only=True)
    size: int | None = attrs.field(default=None, validator=must("an int", int | None), kw_only=True)

    def _members(self) -> JSON:
        return present(
            type="resource_link",
            uri=self.uri,
            name=self.name or self.uri,
            title=self.title,
            description=self.description,
            mimeType=self.mimeType,
            size=self.size,
        )


@attrs.frozen
class Message:
    """One turn of a prompt, or of a conversation given to `Call.sample`."""

    content: str | Content
    role: Literal["user", "assistant"] = attrs.field(default="user")

    @role.validator
    def _checkRole(self, member: object, role: object) -> None:
        if role not in ("user", "assistant"):
            raise ValueError(
                f'role must be "user" or "assistant", not {quoted(role)}; the content comes first'
            )


Turns = str | Content | Message | Sequence[str | Content | Message]


def turns(conversation: Turns) -> list[JSON]:
    """The wire form of one message or several. Bare content is the user's."""
    items: Sequence[Any] = (
        conversation if isinstance(conversation, list | tuple) else [conversation]
    )
    messages = (item if isinstance(item, Message) else Message(item) for item in items)
    return [{"role": message.role, "content": block(message.content)} for message in messages]
