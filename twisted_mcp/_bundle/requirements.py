"""What an author has declared in a script's header or a requirements.txt, or has locked with uv."""

import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from .._toolset.packages import LIBRARY_PACKAGE, nameIn, normalName
from . import Refusal, note
from .project import Project, declaring

# From PEP 723.
_HEADER = re.compile(r"^# /// script$\s((?:^#(?: .*)?$\s)+)^# ///$", re.MULTILINE)
_NAMED = re.compile(r"(?!\S+\.(whl|zip|gz)$)\w[\w.-]*\s*(\[.*?\])?\s*([<>=!~(;@].*)?")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_PYPI = "https://pypi.org/"
_OTHER_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml")
_REMEDY = 'depend on a release, or on a URL, as in "NAME @ git+https://HOST/PATH"'


def withDeclared(project: Project, script: Path, folder: Path) -> Project:
    """With the header of `script`, and the requirements.txt and the lock in the project's `folder`.

    Only names and versions are taken, so that no index or path of this machine travels.
    """
    listed, isListed = folder / "requirements.txt", bool(project.dependencies())
    if not isListed and (file := folder / "pyproject.toml").is_file():
        tools = _toml(file.read_text("utf-8-sig"), file).get("tool", {})
        if set(tools.get("poetry", {}).get("dependencies", ())) - {"python"}:
            raise Refusal(f"a bundle cannot follow [tool.poetry] in {file}; move it to [project]")
    header = _HEADER.search(script.read_text("utf-8-sig", errors="replace"))
    if header:
        table = _toml(re.sub(r"(?m)^# ?", "", header[1]), f"the header of {script.name}")
        project = declaring(_adding(project, table.get("dependencies", [])), table, table)
    if listed.is_file() and not isListed:
        project = _listedIn(listed.resolve(), project, set())
    if (lock := script.with_name(f"{script.name}.lock")).is_file():
        return _locked(project, lock, "--script", str(script))
    # That of a workspace is above its members.
    for lock in (each / "uv.lock" for each in (folder, *folder.parents)):
        if (folder / "pyproject.toml").is_file() and lock.is_file():
            names = {each["name"] for each in _packagesIn(lock)}
            if lock.parent == folder or normalName(project.name) in names:
                return _locked(project, lock, "--project", str(folder))
    for name in (*_OTHER_LOCKS, *([listed.name] if isListed else [])):
        if (folder / name).exists():
            note(f"Left out {name}: a project's versions come from pyproject.toml and uv.lock")
    return project


def _adding(project: Project, requirements: list[str]) -> Project:
    return attrs.evolve(project, requirements=[*project.requirements, *requirements])


def _toml(text: str, place: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise Refusal(f"{place} is not TOML: {error}") from None


def _packagesIn(lock: Path) -> Any:
    return _toml(lock.read_text("utf-8", errors="replace"), lock).get("package", [])


def _linesOf(data: bytes) -> Iterator[str]:
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    text = data.decode(json.detect_encoding(data), errors="replace")
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip():
            yield line


def _listedIn(file: Path, project: Project, seen: set[Path]) -> Project:
    seen.add(file)
    for line in _linesOf(file.read_bytes()):
        option, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", "")
        if _NAMED.fullmatch(line):
            project = _adding(project, [line])
        elif option in ("-r", "--requirement", "-c", "--constraint"):
            if (other := (file.parent / value).resolve()) in seen:
                continue
            more = _listedIn(other, Project(name="", version="", bounds=project.bounds), seen)
            if option in ("-r", "--requirement"):
                project = attrs.evolve(_adding(project, more.requirements), bounds=more.bounds)
            else:
                project = attrs.evolve(project, bounds=[*more.bounds, *more.requirements])
        elif option in ("-i", "--index-url"):
            _noteIndex(value, file)
        elif not re.search(r"twisted[-_]mcp(-\d[^/]*|\.git\S*|/)?$", line):
            shown = re.sub(r"//[^/]*@", "//", line)
            raise Refusal(f"a bundle cannot follow {shown!r} in {file.name}; {_REMEDY}")
    return project


def _noteIndex(index: str, file: Path) -> None:
    if not index.startswith(_PYPI):
        note(f"Left out the index that {file.name} names; users get those packages from PyPI")


def _locked(project: Project, lock: Path, *target: str) -> Project:
    """uv exports each version with the systems that it is for."""
    command = [os.environ.get("UV", "uv"), "export", "--locked", "--python", sys.executable]
    command += ["--quiet", "--no-hashes", "--no-emit-package", LIBRARY_PACKAGE, *target]
    command += ["--no-default-groups", "--no-emit-project"] if "--project" in target else []
    try:
        ran = subprocess.run(command, input=b"", capture_output=True)
    except FileNotFoundError:
        raise Refusal(f"uv is needed to read {lock}; install it, or delete that file") from None
    if ran.returncode:
        said = ran.stderr.decode(errors="replace")
        raise Refusal(f"{said}\nuv cannot use {lock}; run uv lock, and test what it has chosen")
    pins = [each for each in _linesOf(ran.stdout) if not each.startswith("--")]
    for each in pins:
        if not _NAMED.fullmatch(each):
            raise Refusal(f"a bundle cannot follow {each!r} in {lock.name}; {_REMEDY}")
    names = set(map(nameIn, pins))
    sources = [(it["name"], it["source"].get("registry")) for it in _packagesIn(lock)]
    indexes = {name: index for name, index in sources if index and name in names}
    # One index may be a mirror. What comes from a second is not what PyPI has under that name.
    if len(set(indexes.values())) > 1:
        private = ", ".join(name for name, it in indexes.items() if not it.startswith(_PYPI))
        raise Refusal(f"{lock.name} takes {private} from an index that users lack; {_REMEDY}")
    for index in set(indexes.values()):
        _noteIndex(index, lock)
    # A pin names the commit, and uv takes only one URL for a package.
    rest = [each for each in project.requirements if "@" not in each or nameIn(each) not in names]
    return attrs.evolve(project, requirements=[*rest, *pins])
