"""Taking stdin and stdout for the protocol, so that nothing else can reach them."""

import os
import sys
import threading
from contextlib import suppress
from functools import cache


class StandardStreams:
    """While it holds them, descriptor 0 is the null device and descriptor 1 leads to stderr."""

    def __init__(self) -> None:
        # Fill any of 0, 1 and 2 that is closed, or the next file to be opened would take its place.
        while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(null, True)
        # Python has no stream for a descriptor that was closed at launch. The reactor may since
        # have been given that number for a file of its own, so it must be left alone.
        given = [each is not None for each in (sys.__stdin__, sys.__stdout__, sys.__stderr__)]
        self._wire = (
            _duplicate(0 if given[0] else null, os.O_RDONLY),
            _duplicate(1 if given[1] else null, os.O_WRONLY),
        )
        self._originals = {each: os.dup(each) for each in (0, 1) if given[each]}
        if given[2] and os.path.sameopenfile(1, 2) and not os.isatty(1):
            # As under `2>&1`: stderr is the wire.
            self._originals[2] = os.dup(2)
            os.dup2(null, 2)
        # Nothing is flushed first: what was printed earlier is not protocol either.
        for descriptor, replacement in ((0, null), (1, 2 if given[2] else null)):
            if given[descriptor]:
                os.dup2(replacement, descriptor)
        os.close(null)
        self._taken = threading.Lock()

    def take(self) -> tuple[int, int]:
        """Descriptors for the real input and output, which the caller must close."""
        if not self._taken.acquire(blocking=False):
            raise RuntimeError("stdio can be served only once in a process")
        return self._wire

    def restore(self) -> None:
        for stream in (sys.stdout, sys.__stdout__):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()  # type: ignore[union-attr]
        for descriptor, original in self._originals.items():
            os.dup2(original, descriptor)
        self.forget()

    def forget(self) -> None:
        """Never give them back, so that the host sees the end of output and no stray line."""
        while self._originals:
            os.close(self._originals.popitem()[1])


_claiming = threading.Lock()
_streams = cache(StandardStreams)


def claim() -> StandardStreams:
    with _claiming:
        return _streams()


def _duplicate(descriptor: int, mode: int) -> int:
    if os.isatty(descriptor):
        # A duplicate would share its non-blocking mode with stderr, and with the shell.
        with suppress(OSError):
            return os.open(os.ttyname(descriptor), mode | os.O_NOCTTY)
    return os.dup(descriptor)
