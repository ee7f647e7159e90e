"""The overrides of one toolset."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any

import attrs

from ..._toolset.entry import Entry
from ..._wire.codec import JSON, quoted
from .fixed import argumentsOf, plain, withFixed
from .override import Override, overrideOf

# One slip in a name of four letters.
_ALIKE = 0.75


class Overrides:
    """Applies `given` to the tools of the toolset `name`. Raises `ValueError` for a mistake."""

    def __init__(self, name: str, given: Mapping[str, Any], isReadOnly: bool) -> None:
        if not isinstance(given, Mapping):
            raise ValueError('"overrides" must be an object, with a member for each tool')
        self._name = name
        self._isReadOnly = isReadOnly
        self._all = {tool: overrideOf(tool, each) for tool, each in given.items()}
        self._newNames = Counter(each.name or tool for tool, each in self._all.items())
        for newName, count in self._newNames.items():
            if count > 1:
                raise ValueError(f"{count} overrides would give tools the name {quoted(newName)}")
        # Those whose tool has been in no list.
        self._unmatched = dict(self._all)
        self.approved = {tool for tool, each in self._all.items() if each.approve}

    @property
    def hasUnmatched(self) -> bool:
        return bool(self._unmatched)

    def applied(self, tool: Entry) -> Entry | None:
        hints = tool.definition.get("annotations", {})
        if self._isReadOnly and hints.get("readOnlyHint") is not True:
            return None
        if self._doubtAbout(tool.key, tool.definition):
            return None
        if (override := self._all.get(tool.key)) is None:
            return tool
        if override.description is not None:
            definition = tool.definition | {"description": override.description}
            tool = attrs.evolve(tool, definition=definition)
        if override.arguments:
            tool = withFixed(tool, override.arguments)
        return (tool.renamed(override.name) if override.name else tool).guarded(override.scopes)

    def review(self, tools: dict[str, JSON], whose: str | None) -> Iterator[str]:
        """Warnings, each a sentence whose subject, left out, is the toolset."""
        self._unmatched = {name: it for name, it in self._unmatched.items() if name not in tools}
        for name in self._unmatched:
            yield f"offers no tool {quoted(name)} to override; use its own name, with no prefix"
        for name, definition in tools.items():
            if doubt := self._doubtAbout(name, definition):
                yield f"has its tool {quoted(name)} left out, since {doubt}"
            elif known := argumentsOf(definition):
                for argument in sorted(self._all.get(name, Override()).arguments.keys() - known):
                    yield f"has no argument {quoted(argument)} in its tool {quoted(name)} to fix"

    def _doubtAbout(self, name: str, definition: JSON) -> str | None:
        """Why a tool might get past a guard that was meant for it, if it might."""
        for written, each in self._unmatched.items():
            if each.isGuard and written != name and self._mayMean(written, name):
                return f"the override of {quoted(written)} may be meant to guard it"
        if (override := self._all.get(name)) is None:
            return "an override gives its name to another" if name in self._newNames else None
        known = argumentsOf(definition)
        for written in override.arguments.keys() - known:
            for argument in known - override.arguments.keys():
                if _areAlike(written, argument):
                    return f"the fixed {quoted(written)} may be meant as {quoted(argument)}"
        return None

    def _mayMean(self, written: str, tool: str) -> bool:
        """By a slip, its new name, a part of it, or after a prefix. A mount's is not known here."""
        names = filter(None, [tool, self._all.get(tool, Override()).name])
        bare = plain(written).removeprefix("mcp").removeprefix(plain(self._name))
        # Frameworks add to a function's name, as in `delete_order_orders__id__delete`.
        if not {bare, plain(written)}.isdisjoint(filter(None, _heads(tool) | _tails(tool))):
            return True
        tails = {bare, *_tails(written)}
        return any(_areAlike(written, name) or plain(name) in tails for name in names)


def _heads(name: str) -> set[str]:
    return {plain(name[: it.start()]) for it in re.finditer(r"[\W_]", name)}


def _tails(name: str) -> set[str]:
    return {plain(name[it.end() :]) for it in re.finditer(r"[\W_]", name)}


def _areAlike(one: str, other: str) -> bool:
    one, other = plain(one), plain(other)
    longest = max(len(one), len(other))
    shared = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return shared >= max(longest - 2, _ALIKE * longest)
