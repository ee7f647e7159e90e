"""Which of an author's declarations count: a script's header, a project, or a requirements.txt."""

import re
from pathlib import Path
from typing import Any

import attrs

from .._fetch.cleartext import credentialsIn
from .._toolset.packages import normalName
from . import Refusal, note
from .listing import withListed
from .locks import locked, packagesIn, parsed, unlocked
from .project import Project, declaring

# From PEP 723.
_HEADER = re.compile(
    rb"(?:^|(?<=\xef\xbb\xbf))# /// script\r?\n((?:#(?: .*|\r)?\n)+)# ///\r?$", re.M
)
_LOCAL = re.compile(
    r"""\bpath["']? *=|file:|@ *[./~]|://[^/\s]*@|uv\.index|index-url|find-links|index *= *[\["']"""
)
_OTHER_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml")


def withDeclared(project: Project, script: Path, folder: Path) -> Project:
    """With the header of `script`, or else with what is in the project's `folder`.

    Only names, versions and public URLs are taken, so no index or path of this machine travels.
    """
    listed, isListed = folder / "requirements.txt", bool(project.dependencies())
    if header := _HEADER.search(script.read_bytes()):
        text = re.sub(r"(?m)^# ?", "", header[1].decode(errors="replace"))
        table = parsed(text, place := f"the header of {script.name}")
        # As in uv, a script that lists its dependencies is no part of the project around it.
        if isAlone := "dependencies" in table:
            if isListed or listed.is_file():
                other = "pyproject.toml" if isListed else listed.name
                note(f"Left out the dependencies in {other}, since {place} has its own")
            project = attrs.evolve(
                project, requirements=table["dependencies"], bounds=[], overrides=[]
            )
        project = declaring(project, table, table)
        if (lock := script.with_name(f"{script.name}.lock")).is_file():
            project = locked(project, lock, "--script", str(script))
        else:
            project = unlocked(project, table.get("tool", {}), place, f"uv lock --script {script}")
        if isAlone:
            return project
    tools = _read(file := folder / "pyproject.toml").get("tool", {})
    if not isListed and set(tools.get("poetry", {}).get("dependencies", ())) - {"python"}:
        raise Refusal(f"a bundle cannot follow [tool.poetry] in {file}; move it to [project]")
    if listed.is_file() and not isListed:
        project = withListed(project, listed.resolve(), set())
    # The lock and the settings of a workspace are above its members.
    folders = (folder, *folder.parents) if file.is_file() else (folder,)
    for lock in (each / "uv.lock" for each in folders):
        if file.is_file() and lock.is_file():
            names = {each["name"] for each in packagesIn(lock)}
            if lock.parent == folder or normalName(project.name) in names:
                return locked(project, lock, "--project", str(folder))
    for name in (*_OTHER_LOCKS, *([listed.name] if isListed else [])):
        if (folder / name).exists():
            note(f"Left out {name}: a project's versions come from pyproject.toml and uv.lock")
    for each in folders:
        tools = _read(file := each / "pyproject.toml").get("tool", {})
        if each == folder or "workspace" in tools.get("uv", {}):
            project = unlocked(project, tools, file, "uv lock")
            project = unlocked(
                project, {"uv": _read(each / "uv.toml")}, each / "uv.toml", "uv lock"
            )
    return project


def withoutLocalHeader(name: str, content: bytes) -> bytes:
    """uv writes the author's paths and indexes in a header. Each line keeps its number."""
    header = _HEADER.search(content) if name.endswith(".py") else None
    text = header[1].decode(errors="replace") if header else ""
    hasSecret = any(credentialsIn(each, {}) for each in re.findall(r"://[^/\s]*(/\S*)", text))
    if not header or not (hasSecret or _LOCAL.search(text)):
        return content
    note(f"Left out the header of {name}, which has a path, an index or a password")
    return content.replace(header[0], re.sub(rb"#[^\r\n]*", b"#", header[0]), 1)


def _read(file: Path) -> dict[str, Any]:
    return parsed(file.read_text("utf-8-sig", "replace"), file) if file.is_file() else {}
