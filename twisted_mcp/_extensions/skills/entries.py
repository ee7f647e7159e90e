"""A skill's files, as the entries of a catalog."""

import os
from contextlib import suppress
from hashlib import sha256
from posixpath import basename, dirname
from typing import Self
from urllib.parse import quote

import attrs

from ..._schema.records import Record
from ..._toolset.entry import Entry
from ..._toolset.folders.filetypes import mimeTypeOf
from ..._toolset.handler import Handler
from ..._toolset.invoker import Invoker
from ..._toolset.resources import Resource, ResourceInvoker
from ..._wire.blocks import Embedded
from ..._wire.codec import JSON
from .frontmatter import readSkillFile
from .walking import MAX_BYTES, SKILL_FILE, BrokenSkill, Contents, checkSize

_NO_PARAMETERS = Record([])


@attrs.frozen(kw_only=True, eq=False)
class Described(Entry):
    """An entry at a URI that is never run: its definition is all that there is to it."""

    @classmethod
    def at(cls, uri: str, definition: JSON) -> Self:
        handler = Handler(lambda: definition, f'{cls.__name__.lower()} "{uri}"')
        return cls(key=uri, definition=definition, handler=handler, invoker=Invoker())

    def prefixed(self, prefix: str) -> Self:
        return self


class Skill(Described):
    """Its definition is a skill's manifest."""

    kind = "skills"


class Directory(Described):
    """Its definition has the `resources` that are directly in a directory of a skill."""

    kind = "directories"


def entriesOf(base: str, contents: Contents) -> list[Entry]:
    """Reads a skill and those nested in it. Its URIs start with `base` and then its name."""
    data = _read(contents)
    skills: dict[str, JSON] = {}
    for name, file in contents.files.items():
        if name == SKILL_FILE:
            skills[""], data[name] = readSkillFile(file.path, data[name])
        elif basename(name) == SKILL_FILE:
            # One that is no skill, such as a template with blanks, is a file like any other.
            with suppress(BrokenSkill):
                frontmatter, served = readSkillFile(file.path, data[name])
                if frontmatter["name"] == basename(dirname(name)):
                    skills[dirname(name)], data[name] = frontmatter, served
    checkSize(contents.folder, sum(map(len, data.values())))

    def uriOf(path: str) -> str:
        return f"{base}{skills['']['name']}/{segments(path)}".removesuffix("/")

    files, listed = {}, {}
    for name, each in data.items():
        about = skills.get(dirname(name)) if basename(name) == SKILL_FILE else None
        files[name] = _resource(uriOf(name), name, each, about)
        digest = f"sha256:{sha256(each).hexdigest()}"
        listed[name] = {"uri": uriOf(name), "digest": digest, "size": len(each)}

    entries: list[Entry] = list(files.values())
    for folder, frontmatter in sorted(skills.items()):
        within = f"{folder}/" if folder else ""
        uri = uriOf(within + SKILL_FILE)
        resources = [each for name, each in listed.items() if name.startswith(within)]
        manifest = {"uri": uri, "frontmatter": frontmatter, "resources": resources}
        entries.append(Skill.at(uri, manifest))

    children: dict[str, list[JSON]] = {name: [] for name in ("", *contents.directories)}
    for name, resource in files.items():
        children[dirname(name)].append(resource.definition | {"name": basename(name)})
    for name in contents.directories:
        child = {"uri": uriOf(name), "name": basename(name), "mimeType": "inode/directory"}
        children[dirname(name)].append(child)
    return entries + [Directory.at(uriOf(name), {"resources": it}) for name, it in children.items()]


def segments(path: str) -> str:
    """A relative path, as part of a URI."""
    return quote(os.fsencode(path))


def _read(contents: Contents) -> dict[str, bytes]:
    data, size = {}, 0
    for name, file in contents.files.items():
        with file.path.open("rb") as opened:
            # It may have grown since it was measured.
            data[name] = opened.read(MAX_BYTES + 1)
        size += len(data[name])
        checkSize(contents.folder, size)
    return data


def _resource(uri: str, path: str, data: bytes, frontmatter: JSON | None) -> Resource:
    content: str | bytes = data
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            content = data.decode()
    isText = isinstance(content, str)
    fallback = "text/plain" if isText else "application/octet-stream"
    mimeType = mimeTypeOf(path, not isText) or fallback
    definition: JSON = {"uri": uri, "name": path, "mimeType": mimeType, "size": len(data)}
    if frontmatter is not None:
        definition |= {key: frontmatter[key] for key in ("name", "description")}
    embedded = Embedded(uri, content, mimeType)
    return Resource(
        key=uri,
        definition=definition,
        handler=Handler(lambda: embedded, f'resource "{uri}"'),
        invoker=ResourceInvoker(_NO_PARAMETERS, mimeType),
    )
