"""Using a pipe from a thread, and learning that its other end has closed without using it."""

import os
import select
import sys
import time

if sys.platform == "win32":
    from . import win32

    def hasHungUp(descriptor: int, isInput: bool, seconds: float = 0) -> bool:
        """Looks for up to `seconds`. It also waits for another thread's read or write of it."""
        try:
            if win32.isBrokenPipe(descriptor):
                return True
        except OSError:
            return True
        time.sleep(seconds)
        return False

    # Has a thread that is waiting to read or write it give up, where the system can.
    interrupt = win32.cancelTransfers

    def _awaitReady(reading: list[int], writing: list[int]) -> None:
        pass

else:
    _ENDED = select.POLLHUP | select.POLLERR | getattr(select, "POLLRDHUP", 0)

    def hasHungUp(descriptor: int, isInput: bool, seconds: float = 0) -> bool:
        poller = select.poll()
        # macOS watches only the direction that is named, and takes POLLHUP to name the input.
        poller.register(descriptor, _ENDED if isInput else select.POLLOUT)
        events = dict(poller.poll(seconds * 1000)).get(descriptor, 0)
        if events & select.POLLNVAL:
            # It is closed, or is a device that macOS cannot poll, such as /dev/null.
            try:
                os.fstat(descriptor)
            except OSError:
                return True
            time.sleep(seconds)
        return bool(events & _ENDED)

    def interrupt(descriptor: int) -> None:
        pass

    def _awaitReady(reading: list[int], writing: list[int]) -> None:
        # A host may hand us descriptors that do not block.
        select.select(reading, writing, [])


def readSome(descriptor: int, size: int) -> bytes:
    """Waits for bytes. Gives none at the end of input, or if it cannot be read."""
    try:
        _awaitReady([descriptor], [])
        return os.read(descriptor, size)
    except OSError:
        return b""


def writeAll(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        _awaitReady([], [descriptor])
        rest = rest[os.write(descriptor, rest) :]
