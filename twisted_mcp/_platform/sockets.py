"""Which sockets a process can have and how many, and those that it finds there already."""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import MACOS

# What Linux allows a process at first. macOS allows 256, which sixty upstreams would use up.
USUAL_DESCRIPTORS = 1024

if sys.platform == "win32":
    SELECT_LIMIT = "on Windows a process serves 480 at most"

    def isSelectFull(watched: Callable[[], int]) -> bool:
        """Whether what room `select` has left must be kept for the connections that we make."""
        # Python's takes 512 sockets there.
        return watched() >= 480

    def allowDescriptors(wanted: int) -> None:
        pass

    def requireKind(kind: str) -> None:
        """Raises `ValueError` for a kind of endpoint that this system lacks."""
        if kind in ("unix", "systemd"):
            raise ValueError(f"Windows has no {kind}: endpoints; use one such as tcp:9000")

    def removeIfStale(path: str) -> None:
        pass

else:
    from resource import RLIMIT_NOFILE, getrlimit, setrlimit

    SELECT_LIMIT = (
        "the select reactor serves about 950 at most; "
        f"for more, install the {'kqueue' if MACOS else 'poll'} reactor, as with --reactor"
    )
    # An older macOS refuses more than its OPEN_MAX, though it says that it has no hard limit.
    _OPEN_MAX = 10240

    def isSelectFull(watched: Callable[[], int]) -> bool:
        # It takes descriptors below 1,024, and a new one gets the lowest number that is free.
        try:
            os.close(lowest := os.open(os.devnull, os.O_RDONLY))
        except OSError:
            return False
        return lowest >= 960

    def allowDescriptors(wanted: int) -> None:
        """Raise the soft limit on open files, as far as the system lets us."""
        for each in (min(wanted, _OPEN_MAX), wanted):
            soft, hard = getrlimit(RLIMIT_NOFILE)
            if 0 <= soft < each:
                with suppress(ValueError, OSError):
                    setrlimit(RLIMIT_NOFILE, (each if hard < 0 else min(each, hard), hard))

    def requireKind(kind: str) -> None:
        pass

    def removeIfStale(path: str) -> None:
        """Clear away a UNIX socket that a killed process has left.

        Twisted's lock names a process, and in a container the next process has the same id. So a
        socket that has a lock is judged by whether anyone listens on it.
        """
        lock = Path(f"{path}.lock")
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            if lock.is_symlink() and Path(path).is_socket():
                probe.setblocking(False)
                try:
                    probe.connect(path)
                except ConnectionRefusedError:
                    os.remove(path)
                    lock.unlink()
