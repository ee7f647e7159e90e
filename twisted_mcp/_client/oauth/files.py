"""Files that only their owner can read, and locks between processes.

This is all of a login that depends on the platform. Every function may raise `OSError`.
"""

import fcntl
import os
import tempfile
from collections.abc import Callable
from errno import EACCES
from pathlib import Path


def stateFolder() -> Path:
    """Where this user's programs keep what they remember between runs."""
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))


def readPrivate(path: Path) -> bytes | None:
    """A file's content, or `None` if there is none. One that others can use is refused."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                reason = "it must be yours alone, with mode 600"
                raise PermissionError(EACCES, reason, str(path))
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
        os.replace(temporary, path)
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
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise
    return lambda: os.close(descriptor)


def _makeFolder(path: Path) -> None:
    path.mkdir(0o700, parents=True, exist_ok=True)
