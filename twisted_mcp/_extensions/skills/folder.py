"""Keeping a registry equal to a folder of skills."""

from pathlib import Path

import attrs
from twisted.logger import Logger

from ..._toolset.entry import Entry
from ..._toolset.notices import ServerNotice
from ..._toolset.registry import Registry
from ..._wire.messages import RESOURCE_UPDATED
from .entries import Skill, entriesOf, segments
from .walking import BrokenSkill, Contents, contentsOf, skillFolders

_log = Logger("twisted_mcp")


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
        self._reported: set[str] = set()

    def report(self, problems: list[str]) -> None:
        """Log each problem once, for as long as it lasts."""
        for problem in sorted(set(problems) - self._reported):
            _log.warn("A skill is not served as it is on the disk: {problem!r}", problem=problem)
        self._reported = set(problems)

    def scan(self) -> dict[Path, Reading]:
        """Every skill, of which only those that have changed are read again. Raises `OSError`."""
        return {folder: self._read(folder) for folder in skillFolders(self.root)}

    def apply(self, readings: dict[Path, Reading]) -> list[str]:
        """Gives the problems. A skill that has one stays as it was last served."""
        self._last = readings
        problems = {folder: it.problem for folder, it in readings.items() if it.problem}
        changes: dict[Path, list[Entry]] = {it: [] for it in self._served if it not in readings}
        for folder, reading in readings.items():
            if folder not in problems and reading.entries is not self._served.get(folder):
                changes[folder] = reading.entries
        try:
            # Together, since one skill may take the name that another gives up.
            self._serve(changes)
        except ValueError:
            for folder, entries in changes.items():
                try:
                    self._serve({folder: entries})
                except ValueError as clash:
                    problems[folder] = self._explained(clash, folder, entries)
        return [problems[folder] for folder in readings if folder in problems]

    def _serve(self, changes: dict[Path, list[Entry]]) -> None:
        """All or nothing. Clients hear nothing of a skill whose files were merely touched."""
        old: list[Entry] = []
        new: list[Entry] = []
        for folder, entries in changes.items():
            served = self._served.get(folder, [])
            if [each.definition for each in served] != [each.definition for each in entries]:
                old += served
                new += entries
        if old or new:
            _replace(self._registry, old, new)
        for folder, entries in changes.items():
            if entries:
                self._served[folder] = entries
            else:
                del self._served[folder]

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

    def _explained(self, clash: ValueError, folder: Path, refused: list[Entry]) -> str:
        uris = {entry.key for entry in refused}
        for other, entries in self._served.items():
            if other != folder and (shared := uris & {entry.key for entry in entries}):
                return f"{folder}: {other} is at {min(shared)} too; change the name of one"
        return f"{folder}: {clash}"


def _replace(registry: Registry, old: list[Entry], new: list[Entry]) -> None:
    """Subscribers hear only of the files that differ."""
    registry.change(new, [(each.kind, each.key) for each in old])
    before, after = _digests(old), _digests(new)
    for uri in sorted(before.keys() | after.keys()):
        if before.get(uri) != after.get(uri):
            registry.notify(ServerNotice(RESOURCE_UPDATED, uri))


def _digests(entries: list[Entry]) -> dict[str, str]:
    manifests = (each.definition for each in entries if isinstance(each, Skill))
    return {file["uri"]: file["digest"] for each in manifests for file in each["resources"]}
