"""Finding the skills in a folder, and the files of each."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

import attrs

SKILL_FILE = "SKILL.md"
# What the extension asks of every host, and so all that a server can count on.
MAX_FILES = 512
MAX_BYTES = 16 * 2**20
# Some file systems keep times to two seconds, so a second change that soon could leave no trace.
_SETTLING_SECONDS = 2

_LITTER = re.compile(
    r"__pycache__|__MACOSX|node_modules|lost\+found|Thumbs\.db|desktop\.ini|~\$.*|.*~|#.*#",
    re.IGNORECASE,
)
# Other hidden files are left out, since they may hold secrets.
_HIDDEN_BUT_MEANT = re.compile(
    r".*\.(example|sample|template)(\.\w+)?"
    r"|\.(gitignore|gitattributes|gitkeep|dockerignore|editorconfig|(eslint|prettier)rc.*)"
)


class BrokenSkill(ValueError):
    """A skill cannot be served. The text begins with the file and the line."""

    def __init__(self, path: Path, reason: str, line: int | None = None) -> None:
        super().__init__(f"{path}:{line}: {reason}" if line else f"{path}: {reason}")


@attrs.frozen
class File:
    """Where a file is, and marks that differ once it has changed."""

    path: Path
    size: int
    stamp: object


@attrs.frozen
class Contents:
    """What one skill's folder holds, by paths from there. If two are equal, nothing has changed."""

    folder: Path
    files: dict[str, File]
    directories: list[str]


def skillFolders(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The outermost folders that have a SKILL.md. Links are followed, as installers make them."""
    if (real := folder.resolve()) in above:
        return
    children = _children(folder)
    if _skillFileAmong(children) is not None:
        yield folder
        return
    for child in children:
        try:
            yield from skillFolders(child, above | {real}) if child.is_dir() else ()
        except OSError:
            # It may be a skill. Reading it will fail again, and that costs only itself.
            yield child


def contentsOf(folder: Path, root: Path) -> Contents:
    """A link in a skill may lead within its `folder`, or within the `root` that is served."""
    bounds = folder.resolve(), root.resolve()
    files: dict[str, File] = {}
    directories: list[str] = []
    waiting = [("", folder)]
    while waiting:
        prefix, directory = waiting.pop()
        children = _children(directory)
        skillFile = None if prefix else _skillFileAmong(children)
        for child in children:
            # macOS stores "é" as two characters, and a link in a SKILL.md has one.
            name = SKILL_FILE if child == skillFile else prefix + normalize("NFC", child.name)
            if child.is_symlink():
                _checkLink(child, bounds)
            if name in files:
                raise BrokenSkill(child, "another file has this name, with its accents apart")
            if child.is_dir():
                directories.append(name)
                waiting.append((f"{name}/", child))
            elif child.is_file():
                files[name] = _file(child)
        if max(len(files), len(directories)) > MAX_FILES:
            raise BrokenSkill(folder, f"hosts take a skill of at most {MAX_FILES} files or folders")
    if SKILL_FILE not in files:
        raise BrokenSkill(folder, f"its {SKILL_FILE} has gone")
    checkSize(folder, sum(each.size for each in files.values()))
    return Contents(folder, dict(sorted(files.items())), directories)


def checkSize(folder: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BrokenSkill(folder, f"hosts take a skill of at most {MAX_BYTES} bytes, not {size}")


def _children(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if _isServed(name)]


def _isServed(name: str) -> bool:
    if _LITTER.fullmatch(name) or name.startswith("._"):
        return False
    return not name.startswith(".") or _HIDDEN_BUT_MEANT.fullmatch(name) is not None


def _skillFileAmong(children: list[Path]) -> Path | None:
    # Windows hides the suffix that Notepad adds. The order puts the proper spelling first.
    alike = [it for it in children if it.name.lower() in ("skill.md", "skill.md.txt")]
    files = (it for it in alike if not it.is_dir())
    return min(files, key=lambda it: (len(it.name), it.name), default=None)


def _checkLink(link: Path, bounds: tuple[Path, Path]) -> None:
    if not link.exists():
        raise BrokenSkill(link, "this link leads nowhere")
    target = link.resolve()
    if link.parent.resolve().is_relative_to(target):
        raise BrokenSkill(link, "this link leads to a folder that it is in")
    for bound in filter(target.is_relative_to, bounds):
        # Kubernetes mounts each file as a link into a folder whose name starts with two dots.
        if all(_isServed(it) or it.startswith("..") for it in target.relative_to(bound).parts):
            return
    raise BrokenSkill(link, "this link leads to what is hidden, or outside; copy that here")


def _file(path: Path) -> File:
    status = path.stat()
    isSettled = abs(time.time() - status.st_mtime) > _SETTLING_SECONDS
    stamp = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return File(path, status.st_size, stamp if isSettled else object())
