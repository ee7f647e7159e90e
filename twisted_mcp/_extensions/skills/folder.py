"""Keeping a registry equal to a folder of skills."""

from pathlib import Path

import attrs

from ..._toolset.entry import Entry
from ..._toolset.notices import Notice
from ..._toolset.registry import Registry
from ..._wire.messages import RESOURCE_UPDATED
from .entries import Skill, entriesOf, segments
from .errors import BrokenSkill
from .walking import Contents, contentsOf, skillFolders


@attrs.frozen
class Reading:
    """What one skill's folder held, and either its entries or what is wrong with it."""

    contents: Contents | None
    entries: list[Entry] = attrs.Factory(list)
    problem: str | None = None


class SkillFolder:
    """`scan` reads the disk, in any thread. `apply` then changes what is served."""

    def __init__(self, root: Path, uri: str, registry: Registry) -> None:
        self.root = root
        self._uri = uri
        self._registry = registry
        self._last: dict[Path, Reading] = {}
        self._served: dict[Path, list[Entry]] = {}

    def scan(self) -> dict[Path, Reading]:
        """Every skill, of which only those that have changed are read again. Raises `OSError`."""
        return {folder: self._read(folder) for folder in skillFolders(self.root)}

    def apply(self, readings: dict[Path, Reading]) -> list[str]:
        """Gives the problems. A skill that has one stays as it was last served."""
        self._last = readings
        for folder in self._served.keys() - readings.keys():
            _replace(self._registry, self._served.pop(folder), [])
        problems = []
        for folder, reading in readings.items():
            if reading.problem is not None:
                problems.append(reading.problem)
            elif reading.entries is not (old := self._served.get(folder, [])):
                try:
                    _replace(self._registry, old, reading.entries)
                    self._served[folder] = reading.entries
                except ValueError as clash:
                    problems.append(self._explained(clash, folder, reading))
        return problems

    def _read(self, folder: Path) -> Reading:
        contents = None
        try:
            contents = contentsOf(folder, self.root)
            if (last := self._last.get(folder)) is not None and last.contents == contents:
                return last
            groups = folder.relative_to(self.root).parts[:-1]
            base = self._uri + "".join(f"{segments(each)}/" for each in groups)
            return Reading(contents, entriesOf(base, contents))
        except BrokenSkill as error:
            return Reading(contents, problem=str(error))
        except OSError as error:
            return Reading(None, problem=f"{error.filename or folder}: {error.strerror}")

    def _explained(self, clash: ValueError, folder: Path, reading: Reading) -> str:
        uris = {entry.key for entry in reading.entries}
        for other, entries in self._served.items():
            if other != folder and (shared := uris & {entry.key for entry in entries}):
                return f"{folder}: {other} is at {min(shared)} too; change the name of one"
        return f"{folder}: {clash}"


def _replace(registry: Registry, old: list[Entry], new: list[Entry]) -> None:
    """Clients hear only of what differs, and nothing of a file that was merely touched."""
    if [each.definition for each in old] == [each.definition for each in new]:
        return
    registry.change(new, [(each.kind, each.key) for each in old])
    before, after = _digests(old), _digests(new)
    for uri in sorted(before.keys() | after.keys()):
        if before.get(uri) != after.get(uri):
            registry.notify(Notice(RESOURCE_UPDATED, uri))


def _digests(entries: list[Entry]) -> dict[str, str]:
    manifests = (each.definition for each in entries if isinstance(each, Skill))
    return {file["uri"]: file["digest"] for each in manifests for file in each["resources"]}
