"""The wait that a server asks for: reading it, keeping to it, and passing it on."""

import re
import time
from collections.abc import Mapping
from math import ceil

# One header must not cut a connection off for a day. Callers are still told the whole wait.
LONGEST_WAIT = 300.0
_SECONDS = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?)(?: *,.*)?")


def retryAfterIn(headers: Mapping[str, str]) -> float | None:
    """In seconds. A date counts from the response's own, since the two clocks may differ."""
    given = headers.get("retry-after", "").strip()
    if found := _SECONDS.fullmatch(given):
        return float(found[1]) if "." in found[1] else int(found[1])
    if (then := _timeOf(given)) is None:
        return None
    return max(0, ceil(then - (_timeOf(headers.get("date", "")) or time.time())))


def waitAskedBy(error: BaseException | None) -> float | None:
    return getattr(error, "retryAfter", None)


def pauseAfter(error: BaseException | None, usual: float) -> float:
    """How long to wait before trying again of our own accord."""
    return max(usual, min(waitAskedBy(error) or 0, LONGEST_WAIT))


def waitInWords(seconds: float | None) -> str:
    """The end of a message."""
    return "" if seconds is None else f"; it asks for a wait of {seconds} s"


def _timeOf(date: str) -> float | None:
    # Imported late, as it is slow to load and dates are rare.
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return None if parts is None else mktime_tz(parts)
    except (ValueError, OverflowError):
        return None
