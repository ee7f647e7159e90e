"""What uv would install: from its lock, or from those of its settings that a bundle can follow.

Users get releases from PyPI, where anyone may take a name that is free. So no name that may have
come from another index goes into a bundle, unless PyPI has the very files that were locked.
"""

import os
import subprocess
import sys
import tomllib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import attrs

from .._toolset.packages import LIBRARY_PACKAGE, nameIn, normalName
from . import Refusal
from .listing import NAMED, REMEDY, isPyPI, linesOf
from .project import Project, extrasIn

PYPI = "https://pypi.org/simple"
_PATIENCE = 30
# Passed on, these would also choose the versions of what this library needs.
_CHOOSERS = (
    *("exclude-newer", "exclude-newer-package", "resolution", "prerelease"),
    *("exclude-dependencies", "dependency-metadata"),
)
_REFERENCES = ("rev", "tag", "branch")


def parsed(text: str, place: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise Refusal(f"{place} is not TOML: {error}") from None


def packagesIn(lock: Path) -> Any:
    return parsed(lock.read_text("utf-8", errors="replace"), lock).get("package", [])


def locked(project: Project, lock: Path, *target: str) -> Project:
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
    pins = [each for each in linesOf(ran.stdout) if not each.startswith("--")]
    for each in pins:
        if not NAMED.fullmatch(each):
            raise Refusal(f"a bundle cannot follow {each!r} in {lock.name}; {REMEDY}")
    names = set(map(nameIn, pins))
    for each in packagesIn(lock):
        index = each["source"].get("registry")
        if each["name"] in names and index and not isPyPI(index) and not _isOnPyPI(each):
            raise Refusal(
                f"{lock.name} takes {each['name']} from an index that users lack, and PyPI has no "
                f"file with a hash that is locked for it; {REMEDY}"
            )
    # A pin names the commit, and uv takes only one URL for a package.
    rest = [each for each in project.requirements if "@" not in each or nameIn(each) not in names]
    return attrs.evolve(project, requirements=[*rest, *pins])


def _isOnPyPI(package: Any) -> bool:
    try:
        # No reactor runs here, and the request carries no credential.
        with urlopen(f"{PYPI}/{package['name']}/", timeout=_PATIENCE) as response:
            page = response.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
            if error.code == 404:
                return False
        raise Refusal(
            f"{package['name']} is locked from another index, and PyPI cannot be asked whether it "
            f"has the same files ({error}); make the bundle where PyPI can be reached"
        ) from None
    files = (package.get("sdist", {}), *package.get("wheels", ()))
    return any(each["hash"].replace(":", "=") in page for each in files if "hash" in each)


def unlocked(project: Project, tools: Any, place: object, command: str) -> Project:
    """With `tools`, which is the `[tool]` table in `place`. `command` would make a lock."""
    uv = tools.get("uv", {})
    tables = [each for each in uv.get("index", ()) if not each.get("explicit")]
    tables += [it for tool in ("poetry", "pdm") for it in tools.get(tool, {}).get("source", ())]
    indexes = [*(each.get("url", PYPI) for each in tables), uv.get("index-url", PYPI)]
    if not all(map(isPyPI, (*indexes, *uv.get("extra-index-url", ()), *uv.get("find-links", ())))):
        raise Refusal(
            f"{place} names an index that users lack, and on PyPI those names may be a stranger's; "
            f"run {command}, so that each package can be checked by its hashes; or, if it only "
            "mirrors PyPI, move it to this machine's own settings"
        )
    for name in _CHOOSERS:
        if name in uv:
            raise Refusal(
                f"a bundle follows {name} in {place} only by a lock; run {command}, or delete it"
            )
    sources = {normalName(name): each for name, each in uv.get("sources", {}).items()}
    sources.pop(LIBRARY_PACKAGE, None)
    needed = project.dependencies() if sources else []
    requirements = [
        _direct(each, sources[nameIn(each)], command)
        if each in needed and nameIn(each) in sources
        else each
        for each in project.requirements
    ]
    return attrs.evolve(project, requirements=requirements)


def _direct(requirement: str, source: Any, command: str) -> str:
    """The direct reference that an entry of `[tool.uv.sources]` stands for."""
    name = nameIn(requirement)
    if isinstance(source, list) or set(source) - {"git", "url", "subdirectory", *_REFERENCES}:
        isLocal = "path" in source or "workspace" in source
        remedy = f"delete that entry, and {REMEDY}" if isLocal else f"run {command}"
        raise Refusal(f"a bundle cannot follow [tool.uv.sources] to {name}; {remedy}")
    url = source.get("url") or "git+" + source.get("git", "").removeprefix("git+")
    url += "".join(f"@{source[each]}" for each in _REFERENCES if each in source)
    url += f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    marker = requirement.partition(";")[2].strip()
    return f"{name}{extrasIn(requirement)} @ {url}" + (f" ; {marker}" if marker else "")
