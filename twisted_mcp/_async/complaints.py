"""Warnings that a stranger can cause at will, logged at a bounded rate."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from twisted.logger import Logger

_log = Logger("twisted_mcp")

PER_MINUTE = 5


@dataclass
class _Minute:
    """How many complaints of one kind have come since `began`."""

    began: float
    count: int = 0


class Complaints:
    """Logs a few complaints of each kind in a minute, and counts the rest.

    Each kind has its own allowance, so that a flood of one cannot hide another.
    """

    def __init__(self, seconds: Callable[[], float] = monotonic) -> None:
        self._seconds = seconds
        self._minutes: dict[str, _Minute] = {}

    def warn(self, format: str, **fields: object) -> None:
        """`format` is the kind, so it must be a constant. What varies goes in `fields`."""
        now, minute, skipped = self._seconds(), self._minutes.get(format), 0
        if minute is None or abs(now - minute.began) >= 60:
            skipped = 0 if minute is None else max(0, minute.count - PER_MINUTE)
            minute = self._minutes[format] = _Minute(now)
        minute.count += 1
        if minute.count <= PER_MINUTE:
            more = " ({skipped} more like this were not logged)" if skipped else ""
            _log.warn(format + more, skipped=skipped, **fields)
