"""The built-in ranking: BM25 over the stems of a tool's words, with its name counting most."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nlargest
from math import log
from typing import Any

from ..._async.timers import sleep
from ..._wire.codec import JSON
from ..._wire.messages import memberAt
from .stemming import Stemmer
from .words import queryTermsOf, termsOf

MAX_FOUND = 100
_MAX_TERMS = 64
_MAX_CHARACTERS = 8192
# So many tools are indexed in one turn of the reactor.
_BATCH = 200

# BM25's usual constants: how soon a repeated word ceases to count, and how much length dilutes it.
_SATURATION, _DILUTION = 1.2, 0.75
# The weight and the usual number of terms of the name, the description and the parameters. Those
# are fixed, and not averages, so that a tool's weights do not depend on any other tool.
_FIELDS = (3, 3), (1, 30), (0.5, 30)


class WordIndex:
    """Ranks the tools that it is given. It keeps them, since most are the same the next time.

    FTS5's own ranking would let one caller's tools change another's order, and gives no weight to
    a word that half of the tools have, such as "file" in a server of files.
    """

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._stemmer = Stemmer()
        self._definitions: dict[str, JSON] = {}
        self._stems: dict[str, list[str]] = {}
        # By stem, and then by the name of each tool that has it.
        self._weights: dict[str, dict[str, float]] = {}
        self._longestList = 0
        # The latest list, while all of it is known to be indexed, and its names.
        self._tools: list[JSON] = []
        self._offered: set[str] = set()

    async def rank(self, query: str, tools: list[JSON]) -> list[str]:
        """The names of those that match, best first."""
        if tools != self._tools:
            await self._turnTo(tools)
        offered = self._offered
        scores: dict[str, float] = defaultdict(float)
        for stem in dict.fromkeys(map(self._stemmer.stem, queryTermsOf(query)[:_MAX_TERMS])):
            weights = self._weights.get(stem, {})
            names = list(filter(offered.__contains__, weights))
            # By the caller's own tools alone, so that the order tells nothing of the hidden ones.
            rarity = log((len(offered) + 1) / (len(names) + 0.5))
            for name in names:
                scores[name] += rarity * weights[name]
        return nlargest(MAX_FOUND, scores, key=scores.__getitem__)

    def close(self) -> None:
        self._stemmer.close()

    async def _turnTo(self, tools: list[JSON]) -> None:
        changed = self._changed(tools)
        if len(changed) > _BATCH:
            for start in range(0, len(changed), _BATCH):
                self._tools, self._offered = [], set()
                self._put(self._changed(changed[start : start + _BATCH]))
                await sleep(self._reactor, 0)
            # Meanwhile another caller may have brought its own tools of the same names.
            changed = self._changed(tools)
        self._put(changed)
        self._tools, self._offered = tools, {each["name"] for each in tools}
        self._forgetOthers(self._offered)

    def _changed(self, tools: list[JSON]) -> list[JSON]:
        known = self._definitions.get
        return [it for it in tools if (old := known(it["name"])) is not it and old != it]

    def _put(self, tools: list[JSON]) -> None:
        for tool in tools:
            counts: dict[str, float] = defaultdict(float)
            for (weight, usualLength), terms in zip(_FIELDS, _fieldsOf(tool), strict=True):
                worth = weight / (1 - _DILUTION + _DILUTION * len(terms) / usualLength)
                for stem, count in Counter(map(self._stemmer.stem, terms)).items():
                    counts[stem] += worth * count
            self._forget(name := tool["name"])
            self._definitions[name], self._stems[name] = tool, list(counts)
            for stem, total in counts.items():
                self._weights.setdefault(stem, {})[name] = total / (total + _SATURATION)

    def _forget(self, name: str) -> None:
        self._definitions.pop(name, None)
        for stem in self._stems.pop(name, ()):
            del self._weights[stem][name]
            if not self._weights[stem]:
                del self._weights[stem]

    def _forgetOthers(self, offered: set[str]) -> None:
        """Some are other callers', and some are gone. Nothing tells which, so it goes by size."""
        self._longestList = max(self._longestList, len(offered))
        if len(self._definitions) > 2 * self._longestList + _BATCH:
            for name in self._definitions.keys() - offered:
                self._forget(name)


def _fieldsOf(tool: JSON) -> Iterator[list[str]]:
    yield _termsIn([tool["name"], tool.get("title") or memberAt(tool, "annotations", "title")])
    yield _termsIn([tool.get("description")])
    properties = memberAt(tool, "inputSchema", "properties")
    parameters = properties.items() if isinstance(properties, dict) else ()
    yield _termsIn([text for key, it in parameters for text in (key, memberAt(it, "description"))])


def _termsIn(texts: list[Any]) -> list[str]:
    return termsOf(" ".join(each for each in texts if isinstance(each, str))[:_MAX_CHARACTERS])
