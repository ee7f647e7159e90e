"""The format of requirements.txt, in which uv also exports a lock."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.request import url2pathname

import attrs

from .._toolset.packages import LIBRARY_PACKAGE, nameIn, normalName, packageOf
from . import Refusal, note
from .project import Project

NAMED = re.compile(r"(?!\S+\.(whl|zip|gz)$)\w[\w.-]*\s*(\[.*?\])?\s*([<>=!~(;@].*)?")
REMEDY = 'depend on a release on PyPI, or on a URL, as in "NAME @ git+https://HOST/PATH"'
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_PLACE = re.compile(r"^(.*?)(\[[^]]*\])?(\s+;.*)?$")
_EGG = re.compile(r"(?<=[#&])egg=([\w.-]+)(\[.*?\])?&?")
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
# These say how pip is to install, and name nothing to be installed.
_MANNERS = (
    *("--prefer-binary", "--only-binary", "--no-binary", "--require-hashes", "--pre"),
    *("--trusted-host", "--use-feature"),
)


def isPyPI(index: str) -> bool:
    return index.startswith(("https://pypi.org/", "https://pypi.python.org/"))


def linesOf(data: bytes) -> Iterator[str]:
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    text = data.decode(json.detect_encoding(data), errors="replace")
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip():
            yield line


def withListed(project: Project, file: Path, seen: set[Path]) -> Project:
    seen.add(file)
    for line in linesOf(file.read_bytes()):
        option, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
        # Without what may be a password or a token.
        shown = repr(re.sub(r"(?<=//)[^/]*@|\?\S*", "", line)) + f" in {file.name}"
        if NAMED.fullmatch(line):
            project = project.adding([line])
        elif option in ("-r", "--requirement", "-c", "--constraint"):
            if (other := (file.parent / value).resolve()) in seen:
                continue
            if option in ("-r", "--requirement"):
                project = withListed(project, other, seen)
            else:
                more = withListed(attrs.evolve(project, requirements=[]), other, seen)
                project = attrs.evolve(project, bounds=[*more.bounds, *more.requirements])
        elif option in _INDEXES:
            if not isPyPI(value):
                raise Refusal(
                    f"a bundle cannot follow {shown}, and on PyPI those names may be a stranger's; "
                    f"if it only mirrors PyPI, delete that line; otherwise {REMEDY}"
                )
        elif option in _MANNERS:
            note(f"Left out {shown}; the host chooses how to install")
        elif option not in ("", "-e", "--editable"):
            raise Refusal(f"a bundle cannot follow {shown}; delete that line")
        elif (needed := _standsFor(value, file.parent, project)) is not None:
            project = project.adding(needed)
        else:
            raise Refusal(f"a bundle cannot follow {shown}; {REMEDY}")
    return project


def _standsFor(line: str, folder: Path, project: Project) -> list[str] | None:
    """The requirements that a path or a URL comes to, if a bundle can meet them."""
    [(place, extras, marker)] = _PLACE.findall(line)
    name, path = "", folder / url2pathname(place.removeprefix("file:"))
    if egg := _EGG.search(place):
        name, extras, place = egg[1], egg[2] or extras, _EGG.sub("", place).rstrip("#&")
    elif re.search(r"twisted[-_]mcp(-\d[^/]*|\.git\S*|/)?$", place):
        name = LIBRARY_PACKAGE
    elif path.resolve() == folder:
        name = project.name
    elif (path / "pyproject.toml").is_file() and (package := packageOf(str(path / "-"))):
        name = package.name
    # The bundle has its own copy of these two, so only their extras matter.
    if nameIn(name) == LIBRARY_PACKAGE:
        return [LIBRARY_PACKAGE + extras] if extras else []
    if nameIn(name) == normalName(project.name):
        return project.ofExtras(extras)
    return [f"{name}{extras} @ {place}{marker}"] if egg else None
