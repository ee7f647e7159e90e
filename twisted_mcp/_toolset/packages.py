"""Which package a file belongs to, so that a server can announce its author's name and version."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from .._wire.revisions import NO_VERSION

LIBRARY_PACKAGE = "twisted-mcp"


class Package(msgspec.Struct, frozen=True):
    """A distribution. Its `source` is the `.dist-info` of an installed one, or a pyproject.toml."""

    name: str
    version: str
    source: Path

    @property
    def isLibrary(self) -> bool:
        return normalName(self.name) == LIBRARY_PACKAGE


def normalName(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def nameIn(requirement: str) -> str:
    return normalName(re.split(r"[^\w.-]", requirement.strip())[0])


@cache
def packageOf(file: str) -> Package | None:
    """The one that has installed the file, or else the nearest project above it."""
    path = Path(file).absolute()
    # What cannot be read costs a server only its version.
    with suppress(OSError, ValueError):
        for folder in path.parents:
            if found := next(_installers(folder, path), None):
                return found
            if folder.name.endswith("-packages"):
                return None  # The project that an environment lies in does not own all within it.
            if (folder / "pyproject.toml").is_file():
                return _project(folder / "pyproject.toml")
    return None


def readProject(file: Path) -> dict[str, object]:
    import tomllib

    return tomllib.loads(file.read_text(encoding="utf-8-sig"))


def _installers(folder: Path, file: Path) -> Iterator[Package]:
    # Not `packages_distributions`, which would add a tenth of a second or more to every launch.
    line = f"\n{file.relative_to(folder).as_posix()},".encode()
    for record in folder.glob("*.dist-info/RECORD"):
        if line in b"\n" + record.read_bytes():
            from importlib.metadata import Distribution

            installed = Distribution.at(record.parent)
            yield Package(installed.name, installed.version, record.parent)


def _project(file: Path) -> Package | None:
    project = readProject(file).get("project")
    if not isinstance(project, dict) or "name" not in project:
        return None
    found = Package(str(project["name"]), str(project.get("version", NO_VERSION)), file)
    if "version" in project or found.isLibrary:
        return found
    from importlib.metadata import distributions

    # Only its build knows a dynamic version, and an editable installation has kept that.
    versions = [each.version for each in distributions(name=found.name)]
    return msgspec.structs.replace(found, version=versions[0]) if versions else found
