"""Matching a client's text against an author's pattern, in bounded time.

Ordinary patterns, such as the usual one for an email address, backtrack for hours on the right
text. The standard `re` cannot be stopped, so matching is done by `regex`, which can.
"""

import re
from collections import OrderedDict
from collections.abc import Hashable
from time import perf_counter

from .._platform import WINDOWS
from .shape import payer

# Each match earns this much time, and so much for each character, which is ample for a sane one.
_MATCH_SECONDS = 20e-6
_CHARACTER_SECONDS = 1e-6
_MAX_MATCH_SECONDS = 3.0
# What is not used is saved, up to this much. Savings also grow by a tenth of the time that passes.
_MAX_SAVED_SECONDS = 0.1
# On Windows `regex` reads a coarse clock, and a time shorter than its tick is over at once. So that
# much can be borrowed.
_TICK_SECONDS = 0.02 if WINDOWS else 0
# A busy machine can lose this much time in a sane match, so one that had less is tried once more.
_HICCUP_SECONDS = 0.005
_MAX_PAYERS = 1024

# An escape, a set, a count of repeats, or a single character that `regex` reads in its own way.
_TOKEN = re.compile(r"\\N\{.*?\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,\d*\}|\{\d+\}|[${]")
_WORD = r"\p{L}\p{N}_"


class TooSlow(Exception):
    """A match was stopped before its end."""


class Pattern:
    """Has one allowance for all of a `payer`'s matches, so that slow ones cannot add up either."""

    def __init__(self, given: re.Pattern[str]) -> None:
        # Imported late: it costs a tenth of a launch, and most toolsets have no pattern.
        import regex

        flags = sum(getattr(regex, flag.name or "") for flag in re.RegexFlag(given.flags))
        self._search = regex.compile(_translated(given), flags | regex.VERSION0).search
        # What each has saved and when, unless that is all that it can save. The latest is last.
        self._savings: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def matches(self, text: str) -> bool:
        """Raises `TooSlow`."""
        began, who = perf_counter(), payer.get()
        saved, since = self._savings.pop(who, (_MAX_SAVED_SECONDS, began))
        saved = min(saved + (began - since) / 10, _MAX_SAVED_SECONDS)
        allowed = saved + _MATCH_SECONDS + min(_CHARACTER_SECONDS * len(text), _MAX_MATCH_SECONDS)
        try:
            found = self._searchWithin(allowed, text)
        except TimeoutError:
            self._save(who, 0)
            raise TooSlow from None
        self._save(who, max(allowed - (perf_counter() - began), -_TICK_SECONDS))
        return found is not None

    def _save(self, who: Hashable, seconds: float) -> None:
        if seconds < _MAX_SAVED_SECONDS:
            self._savings[who] = seconds, perf_counter()
            if len(self._savings) > _MAX_PAYERS:
                self._savings.popitem(last=False)

    def _searchWithin(self, seconds: float, text: str) -> object:
        try:
            return self._search(text, timeout=seconds + _TICK_SECONDS, concurrent=False)
        except TimeoutError:
            if seconds > _HICCUP_SECONDS:
                raise
        return self._search(text, timeout=seconds + _TICK_SECONDS, concurrent=False)


def _translated(given: re.Pattern[str]) -> str:
    """What means to `regex` what `given` does to `re`."""
    word = r"\w" if given.flags & re.ASCII else _WORD
    tokens = {
        # Python's `$` also matches before a final newline, and that of JSON Schema does not.
        "$": "$" if given.flags & re.MULTILINE else r"\Z",
        # It could begin a request for an approximate match.
        "{": r"\{",
        r"\w": f"[{word}]",
        r"\W": f"[^{word}]",
    }

    def translate(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return re.sub(r"\\.", lambda each: word if each[0] == r"\w" else each[0], token[0])
        return tokens.get(token[0], token[0])

    return _TOKEN.sub(translate, given.pattern)
