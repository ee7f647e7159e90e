"""`--trace FILE`: every message, with its time and direction, one a line."""

import os
import re
from datetime import UTC, datetime

from twisted.logger import Logger

_log = Logger("twisted_mcp")

# A peer's bytes must not end the line, or drive the terminal that shows the file.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Trace:
    """A server's `trace` function, which appends to a file and gives up if that fails."""

    def __init__(self, path: str) -> None:
        # For its owner alone, since it holds every argument and result.
        self._descriptor: int | None = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def __call__(self, direction: str, line: bytes) -> None:
        if self._descriptor is None:
            return
        text = line.strip().decode(errors="backslashreplace")
        text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        try:
            os.write(self._descriptor, f"{time} {direction} {text}\n".encode())
        except OSError as error:
            _log.error("The trace has stopped: {error}", error=error)
            os.close(self._descriptor)
            self._descriptor = None
