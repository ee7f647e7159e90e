"""What the directories of a served folder hold, without reading them again for each request."""

import os
import re
import stat
import threading
import time
from collections import OrderedDict
from pathlib import Path

import attrs

from ..._platform.filenames import isHidden, isJunction, isSpecial
from ..._schema.templates import escapesFolder

MAX_REMEMBERED = 100_000
# Some file systems keep times to two seconds, so a second change that soon could leave no trace.
_SETTLING_SECONDS = 2
# Control characters, line ends, overrides of direction, and bytes that are not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e\ud800-\udfff]")


@attrs.frozen
class Directory:
    """The sorted paths in one directory, from the root. Those of `folders` end in a slash."""

    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    # The `files` that are symbolic links. Their targets can change while the directory does not.
    links: frozenset[str] = frozenset()

    @property
    def weight(self) -> int:
        return 1 + len(self.files) + len(self.folders)


class Directories:
    """Remembers the directories used last, each until it changes. Any thread may use it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._known: OrderedDict[str, tuple[object, Directory]] = OrderedDict()
        self._weight = 0

    def at(self, folder: str) -> Directory:
        """`folder` is empty for the root, or else one of a directory's `folders`."""
        place = os.path.join(self._root, folder[:-1]) if folder else self._root
        try:
            status = os.lstat(place)
            if not stat.S_ISDIR(status.st_mode) or (folder and isJunction(status)):
                return Directory()
            stamp = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
            with self._lock:
                if folder in self._known and self._known[folder][0] == stamp:
                    self._known.move_to_end(folder)
                    return self._known[folder][1]
            isSettled = abs(time.time() - status.st_mtime) > _SETTLING_SECONDS
            directory = _scan(place, folder)
        except OSError:
            return Directory()
        if isSettled and directory.weight <= MAX_REMEMBERED:
            self._remember(folder, stamp, directory)
        return directory

    def _remember(self, folder: str, stamp: object, directory: Directory) -> None:
        with self._lock:
            if folder in self._known:
                self._weight -= self._known.pop(folder)[1].weight
            self._known[folder] = stamp, directory
            self._weight += directory.weight
            while self._weight > MAX_REMEMBERED:
                _, (_, oldest) = self._known.popitem(last=False)
                self._weight -= oldest.weight


def _scan(place: str | Path, folder: str) -> Directory:
    files, folders, links = [], [], []
    with os.scandir(place) as entries:
        for entry in entries:
            path = folder + entry.name
            if isHidden(entry.name) or _UNSAFE.search(entry.name) or isSpecial(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                if not escapesFolder(path + "/"):
                    folders.append(path)
            elif not escapesFolder(path):
                if entry.is_symlink():
                    links.append(path)
                elif entry.is_file():
                    files.append(path)
    slashed = tuple(path + "/" for path in sorted(folders))
    return Directory(tuple(sorted(files + links)), slashed, frozenset(links))
