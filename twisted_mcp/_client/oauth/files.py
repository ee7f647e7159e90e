"""Files that only their owner can read, and locks between processes.

Every function may raise `OSError`.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..._platform.privacy import lock, requirePrivate, whenFree


def readPrivate(path: Path) -> bytes | None:
    """A file's content, or `None` if there is none. One that others can use is refused."""
    try:
        with whenFree(lambda: path.open("rb")) as file:
            requirePrivate(path, os.fstat(file.fileno()))
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def writePrivate(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a reader or a crash finds it whole."""
    _makeFolder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=path.name, suffix=".new")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        whenFree(lambda: os.replace(temporary, path))
    except BaseException:
        os.unlink(temporary)
        raise


def tryLock(path: Path) -> Callable[[], None] | None:
    """Take a lock and give the function that frees it, or `None` if another holds it.

    The system frees it when its process ends, so a crash leaves nothing stale. The file is never
    removed, or two processes could each hold a lock on a different file of that name.
    """
    _makeFolder(path.parent)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    isHeld = False
    try:
        isHeld = lock(descriptor)
    finally:
        if not isHeld:
            os.close(descriptor)
    return (lambda: os.close(descriptor)) if isHeld else None


def _makeFolder(path: Path) -> None:
    requirePrivate(path)
    path.mkdir(0o700, parents=True, exist_ok=True)
