"""The Skills extension: checking a skill's files against the entry that listed them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from posixpath import normpath
from typing import Any
from urllib.parse import unquote

import msgspec

from ..._wire.blocks import Embedded
from ..._wire.codec import JSON, quoted
from ..errors import BadReply
from ..members import member, objects

# Small, because parsing YAML is slow and holds up the reactor.
MAX_FRONTMATTER_CHARACTERS = 2**15
_FRONTMATTER = re.compile(r"\ufeff?---[ \t]*\r?\n(.*?)^---[ \t]*\r?$", re.DOTALL | re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
# The bare values that YAML 1.2 does not take for text, of those that JSON can hold.
_NOT_TEXT = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
}


def listedFile(skill: JSON, path: str) -> JSON:
    """What the skill's entry says of one of its files. Raises if it does not vouch for it."""
    if find_spec("yaml") is None:
        raise ValueError("skills need PyYAML; install twisted-mcp with its extra `skills`")
    if skill.get("resources") == "dynamic":
        raise ValueError("this skill is dynamic, so nothing vouches for its files; use read")
    # A SKILL.md often links to its files as ./notes.md.
    uri = f"{skill['uri'].rpartition('/')[0]}/{normpath(path)}"
    for file in objects(skill, "resources"):
        # A name with a space or an accent is listed percent-encoded.
        if uri in (file.get("uri"), unquote(str(file.get("uri")))):
            return file
    raise ValueError(f"the skill lists no file {quoted(uri, 200)}")


def verified(contents: list[Embedded], skill: JSON, file: JSON) -> Embedded:
    found = next((each for each in contents if each.uri == file["uri"]), None)
    if found is None:
        raise _differs(file, "URI")
    data = (
        found.data if isinstance(found.data, bytes) else found.data.encode(errors="surrogatepass")
    )
    if len(data) != file.get("size"):
        raise _differs(file, "size")
    if f"sha256:{sha256(data).hexdigest()}" != file.get("digest"):
        raise _differs(file, "digest")
    # The user approved the entry's description and the model reads the file's, so they must agree.
    if file["uri"] == skill["uri"] and member(skill, "frontmatter", dict) not in _readings(data):
        raise _differs(file, "frontmatter")
    return found


def _readings(data: bytes) -> Iterator[Any]:
    """The frontmatter by YAML 1.1 and then by 1.2, since the server may have used either."""
    import yaml  # type: ignore[import-untyped, unused-ignore]

    unreadable = (yaml.YAMLError, ValueError, TypeError, OverflowError, RecursionError)
    for loader in (yaml.SafeLoader, _newerLoader()):
        with suppress(*unreadable):
            found = _FRONTMATTER.match(data.decode()[:MAX_FRONTMATTER_CHARACTERS])
            text = found[1] if found else ""
            # Aliases are refused, since a few nested ones can expand to gigabytes.
            if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, loader)):
                return
            yield msgspec.to_builtins(yaml.load(text, loader), str_keys=True)


@cache
def _newerLoader() -> Any:
    """PyYAML knows only YAML 1.1. In 1.2, `no` and `12:30` are text and `010` is ten."""
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {"yaml_implicit_resolvers": {}})
    for kind, pattern in _NOT_TEXT.items():
        loader.add_implicit_resolver(_TAG + kind, re.compile(rf"({pattern})\Z"), None)
    loader.add_constructor(
        _TAG + "int", lambda _, node: int(node.value, 0 if node.value[:2] in ("0o", "0x") else 10)
    )
    return loader


def _differs(file: JSON, what: str) -> BadReply:
    return BadReply(
        f"the {what} of {quoted(file['uri'], 200)} is not the one listed; if the skill has "
        "changed, list the skills again"
    )
