"""Which of an upstream's tools are offered."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from .._toolset.caller import listed


class Choice:
    """Names that may have `*` in them, and `!` before those to leave out. `None` is all."""

    def __init__(self, patterns: Iterable[str] | None) -> None:
        given = ["*"] if patterns is None else [each.strip() for each in listed(patterns)]
        self._unwanted = [each[1:] for each in given if each.startswith("!")]
        wanted = [each for each in given if not each.startswith("!")]
        self._wanted = wanted or ["*"] * bool(self._unwanted)

    def wants(self, name: str) -> bool:
        isWanted = any(_matches(name, each) for each in self._wanted)
        return isWanted and not any(_matches(name, each) for each in self._unwanted)

    def unmatched(self, names: Collection[str]) -> list[str]:
        """The patterns that have no effect, and so may be misspelt."""
        return [
            pattern
            for pattern in [*self._wanted, *self._unwanted]
            if pattern != "*" and not any(_matches(name, pattern) for name in names)
        ]


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)
