"""Which files an author has listed in .gitignore or .mcpbignore. git does the matching."""

import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from . import Refusal


def ignored(root: Path, names: Collection[str]) -> dict[str, str]:
    """The reason for each of these paths under `root` that is to stay out."""
    files = {each for each in names if not (root / each).is_dir()}
    if len(files) < 2:
        return {}

    def meant(found: set[str]) -> bool:
        # Rules that ignore them all, as a virtual environment's do, are not about them.
        return not found.issuperset(files)

    byGit = None
    with suppress(FileNotFoundError, subprocess.CalledProcessError):
        byGit = _list(root, files, [], "--exclude-standard")
    if byGit is None or not meant(byGit):
        byGit = set().union(*filter(meant, _listedIn(".gitignore", root, files)))
    byTool = set().union(*filter(meant, _listedIn(".mcpbignore", root, files)))
    return dict.fromkeys(byTool, ".mcpbignore lists it") | dict.fromkeys(byGit, "git ignores it")


def _listedIn(name: str, root: Path, files: Collection[str]) -> Iterator[set[str]]:
    """What the files of that name list, from each folder that could be the project's top."""
    folders = {folder for each in files for folder in (root / each).parents}
    lists = sorted(each / name for each in folders if os.path.isfile(each / name))
    for each in lists:
        if b"\0" in each.read_bytes():
            raise Refusal(f"git cannot read {each}; save it as UTF-8")
    # The official tool ignores case on every system.
    options = ["-c", "core.ignoreCase=true"] if name == ".mcpbignore" else []
    for top in {each.parent if root.is_relative_to(each.parent) else root for each in lists}:
        with TemporaryDirectory() as empty:
            try:
                _git(root, "init", "--bare", empty)
                place = [*options, f"--git-dir={empty}", f"--work-tree={top}"]
                yield _list(root, files, place, f"--exclude-per-directory={name}")
            except (FileNotFoundError, subprocess.CalledProcessError):
                raise Refusal(f"git is needed to read {lists[0]}; install it") from None


def _list(root: Path, files: Collection[str], options: list[str], rules: str) -> set[str]:
    tops = {each.partition("/")[0] for each in files}
    said = _git(root, *options, "--literal-pathspecs", "ls-files", "-zoi", rules, "--", *tops)
    return set(map(os.fsdecode, said.split(b"\0")))


def _git(folder: Path, *arguments: str) -> bytes:
    # In a hook, these would lead git to another repository than the one that is meant.
    places = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in places}
    command = ["git", *arguments]
    ran = subprocess.run(command, input=b"", cwd=folder, env=env, capture_output=True, check=True)
    return ran.stdout
