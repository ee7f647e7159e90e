"""`--reload`: the toolsets run in a child, which is started again when their files change."""

import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import Logger

from .._async.threads import Threads
from .._async.timers import sleep
from .._gateway.upstream import MERGED_VARIABLE, SoleUpstream
from .._platform.reaper import REMOVE_FOLDER, Reaper
from .._server.party import RELAYED_VARIABLE
from .._wire.revisions import STATELESS
from .names import isFile, splitName
from .readfiles import LEDGER_VARIABLE, outdated, versionOf

_log = Logger("twisted_mcp")

_LOOK_SECONDS = 0.25
# A toolset may be one file in a home folder, so only so many names are looked at, nearest first.
_MAX_NAMES = 5000
_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages", "build", "dist"})

_Versions = set[tuple[str, str | None]]


def reloading(
    toolsets: Sequence[str], command: list[str], folder: Path, reactor: Any, isForHost: bool
) -> SoleUpstream:
    """A toolset that serves what `command` does, which is `toolsets` in a process of their own."""
    # Or an edit within a second that keeps the file's length would find its old bytecode valid.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    scratch = TemporaryDirectory(prefix="twisted-mcp-", ignore_cleanup_errors=True)
    ledger = Path(scratch.name, "ledger")
    env[LEDGER_VARIABLE] = str(ledger)
    if not isForHost:
        env[RELAYED_VARIABLE] = env[MERGED_VARIABLE] = "1"
    options = {"env": env, "cwd": folder, "revision": STATELESS.name}
    child = SoleUpstream("the toolset", command, False, **options)
    roots = list(dict.fromkeys(root for each in toolsets for root in _rootsOf(each, folder)))
    threads = Threads(reactor, 1)

    async def watch(known: _Versions) -> None:
        # The ledger is the old child's until the new one has begun to load.
        handled: _Versions = set()
        while True:
            await sleep(reactor, _LOOK_SECONDS)
            stale, seen = await threads.run(lambda: (outdated(ledger), _sources(roots)))
            if changed := (seen ^ known) | (stale - handled - known):
                _log.info("Reloading, as {path} has changed", path=changed.pop()[0])
                child.restart()
            known, handled = seen, stale

    @child.startup
    def watching() -> Iterator[None]:
        reaper = Reaper(REMOVE_FOLDER, scratch.name)
        work = Deferred.fromCoroutine(watch(_sources(roots)))
        yield
        work.addErrback(lambda failure: failure.trap(CancelledError)).cancel()
        threads.stop()
        scratch.cleanup()
        reaper.dismiss()

    return child


def _rootsOf(specification: str, folder: Path) -> list[Path]:
    """The folders of a file, or of a module's whole package. Nothing is imported to find them."""
    source = splitName(specification.strip())[0]
    if isFile(source):
        return [(folder / Path(source).expanduser()).resolve().parent]
    top = source.partition(".")[0]
    with suppress(ValueError, ImportError):
        if spec := find_spec(top) or PathFinder.find_spec(top, [*sys.path, str(folder)]):
            places = spec.submodule_search_locations or [os.path.dirname(spec.origin or "")]
            return [Path(each) for each in places]
    return [folder]


def _sources(roots: list[Path]) -> _Versions:
    """Those that are not loaded count too, since a handler may import one."""
    paths = (item.path for item in islice(_everything(roots), _MAX_NAMES))
    return {(path, versionOf(path)) for path in paths if path.lower().endswith(".py")}


def _everything(roots: list[Path]) -> Iterator[os.DirEntry[str]]:
    folders = deque(map(str, roots))
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as items:
            for item in items:
                if item.name.startswith(".") or item.name in _SKIPPED:
                    continue
                yield item
                isFolder = item.is_dir(follow_symlinks=False)
                if isFolder and not os.path.exists(os.path.join(item.path, "pyvenv.cfg")):
                    folders.append(item.path)
