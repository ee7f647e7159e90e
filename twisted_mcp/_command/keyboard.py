"""Reading lines from stdin without holding up the reactor."""

from typing import Any

from .._async.once import Once
from .._async.threads import Threads

_LONGEST_LINE = 2**20


class Keyboard:
    """Gives stdin's lines to one reader at a time.

    A read cannot be interrupted. So when a reader gives up, the line goes to the next one.
    """

    def __init__(self, reactor: Any) -> None:
        self._threads = Threads(reactor, 1)
        self._reading: Once[bytes] | None = None

    async def line(self) -> bytes:
        """The next line with its end, or nothing at the end of input."""
        # A line that came while nobody was asking is not the answer to this question.
        if self._reading is None or self._reading.happened:
            self._reading = Once()
            self._threads.run(_readLine).addBoth(self._reading.fire)
        return await self._reading.wait()


def _readLine() -> bytes:
    # Unbuffered: a thread that holds a buffer's lock aborts the interpreter as it exits.
    try:
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline(_LONGEST_LINE)
    except OSError:
        return b""
