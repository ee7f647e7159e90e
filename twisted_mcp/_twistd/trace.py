"""`--trace FILE`: every message, with its time and direction, one a line."""

import os
from datetime import UTC, datetime

from twisted.logger import Logger

from .._async.logstream import printable
from .._platform.flags import BINARY

_log = Logger("twisted_mcp")


class Trace:
    """A server's `trace` function, which appends to a file and gives up if that fails."""

    def __init__(self, path: str) -> None:
        # For its owner alone, since it holds every argument and result.
        mode = os.O_WRONLY | os.O_CREAT | os.O_APPEND | BINARY
        self._descriptor: int | None = os.open(path, mode, 0o600)

    def __call__(self, direction: str, line: bytes) -> None:
        if self._descriptor is None:
            return
        text = line.strip().decode(errors="backslashreplace")
        text = printable(text).replace("\n", "\\u000a").replace("\t", "\\u0009")
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        try:
            os.write(self._descriptor, f"{time} {direction} {text}\n".encode())
        except OSError as error:
            _log.error("The trace has stopped: {error}", error=error)
            os.close(self._descriptor)
            self._descriptor = None
