"""Writing to a standard stream without waiting for whoever reads it.

The stream is shared with other processes, so it cannot be made non-blocking.
"""

import os
import select
import stat
import sys
import threading
from collections import deque
from contextlib import suppress

from .._platform.standard import reopenTerminal
from .threads import startDaemon

if sys.platform == "win32":

    class Outlet:
        """Windows cannot say whether a write would wait, so a thread does the writing."""

        _ROOM_BYTES = 2**16

        def __init__(self, descriptor: int) -> None:
            # Unlike `os.write`, this shows UTF-8 rightly on a console.
            self._file = open(os.dup(descriptor), "wb", buffering=0)  # noqa: SIM115
            self._changed = threading.Condition()
            self._chunks: deque[bytes] = deque()
            self._bytes = 0
            startDaemon("twisted_mcp log", self._work)

        def hasRoom(self, seconds: float) -> bool:
            with self._changed:
                return self._changed.wait_for(lambda: self._bytes < self._ROOM_BYTES, seconds)

        def write(self, lines: bytearray, seconds: float) -> int:
            """Take some, once there is room. `seconds` is for a process that may end soon."""
            with self._changed:
                self._chunks.append(bytes(lines))
                self._bytes += len(lines)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._bytes, seconds)
            return len(lines)

        def _work(self) -> None:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._chunks)
                    data = b"".join(self._chunks)
                    self._chunks.clear()
                # The stream may be closed or its disk full, and there is nowhere to say so.
                with suppress(OSError):
                    rest = memoryview(data)
                    while rest:
                        rest = rest[self._file.write(rest) :]
                with self._changed:
                    self._bytes -= len(data)
                    self._changed.notify_all()

else:

    class Outlet:
        """Writes only what is sure to fit."""

        def __init__(self, descriptor: int) -> None:
            # A terminal says that it has room when it has any at all, so it is opened anew.
            terminal = reopenTerminal(descriptor, os.O_WRONLY | os.O_NONBLOCK)
            self._descriptor = descriptor if terminal is None else terminal

        def hasRoom(self, seconds: float) -> bool:
            return bool(select.select([], [self._descriptor], [], seconds)[1])

        def write(self, lines: bytearray, seconds: float) -> int:
            size = len(lines)
            if size > select.PIPE_BUF and not stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                size = lines.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
            return os.write(self._descriptor, lines[:size])
