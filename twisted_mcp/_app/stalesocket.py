"""Clearing away a UNIX socket that a killed process has left."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path


def removeIfStale(path: str) -> None:
    """Twisted's lock names a process, and in a container the next process has the same id.

    So a socket that has a lock is judged by whether anyone listens on it.
    """
    if sys.platform == "win32":
        return
    lock = Path(f"{path}.lock")
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        if lock.is_symlink() and Path(path).is_socket():
            probe.setblocking(False)
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.remove(path)
                lock.unlink()
