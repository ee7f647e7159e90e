"""Under `--reload`: the files that toolsets read as they start, such as views and settings.

The child notes each in a ledger, a line of JSON for a file, and its parent watches them. Python
tells it of every `open`, so it makes no difference which library did the reading.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any

LEDGER_VARIABLE = "TWISTED_MCP_LEDGER"
# For a file that the child itself changes. That is its data, and no reason to start it again.
_WRITTEN = "written"
_NOT_EDITED = ("site-packages", "__pycache__")


def versionOf(path: str) -> str | None:
    """It differs once the file has been saved. `None` if there is no ordinary file."""
    with suppress(OSError, ValueError):
        if S_ISREG((status := os.stat(path)).st_mode):
            return f"{status.st_mtime_ns} {status.st_size}"
    return None


def noteReads() -> Callable[[object], None]:
    """In the child, before the loading. Those that are missing or faulty are noted too.

    Gives a callback for the end of the start-up hooks. From then on only modules are noted, since
    what a handler reads is its data.
    """
    if (name := os.environ.pop(LEDGER_VARIABLE, None)) is None:
        return lambda _: None
    from .._platform.privatefiles import openPrivate

    ledger = openPrivate(Path(name), os.O_WRONLY | os.O_TRUNC | os.O_APPEND)
    noted: dict[str, str | None] = {}
    elsewhere = (os.path.dirname(os.__file__) + os.sep, "/proc/", "/sys/")
    isStarting = True

    def note(given: Any, isWrite: bool, isWanted: bool) -> None:
        if isinstance(given, int) or not (isWanted or isWrite):
            return
        path = os.path.abspath(os.fsdecode(given))
        if path.startswith(elsewhere) or any(each in path for each in _NOT_EDITED):
            return
        if (isWrite and noted[path] != _WRITTEN) if path in noted else isWanted:
            noted[path] = _WRITTEN if isWrite else versionOf(path)
            os.write(ledger, json.dumps([path, noted[path]]).encode() + b"\n")

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)), isStarting)
        elif event in ("os.rename", "os.remove"):
            for path in arguments[:2]:
                note(path, True, isStarting)
        elif event == "exec" and arguments[0].co_filename.endswith(".py"):
            # The source of a module that has bytecode is never opened.
            note(arguments[0].co_filename, False, True)

    def hasStarted(_: object) -> None:
        nonlocal isStarting
        isStarting = False

    sys.addaudithook(hear)
    return hasStarted


def outdated(ledger: Path) -> set[tuple[str, str | None]]:
    """In the parent: the files that are not as the child read them, each with its version now."""
    now = {path: versionOf(path) for path in _entriesOf(ledger)}
    # Again, since the child notes a write before it makes it.
    read = _entriesOf(ledger)
    return {(path, it) for path, it in now.items() if read.get(path, it) not in (it, _WRITTEN)}


def _entriesOf(ledger: Path) -> dict[str, str | None]:
    with suppress(OSError, ValueError):
        return dict(map(json.loads, ledger.read_bytes().split(b"\n")[:-1]))
    return {}
