"""Taking an entry's keys out of what its API says."""

import re
from collections.abc import Iterable

from ..._client.concealing import SHORTEST_SECRET, concealed, spellingsOf

_NEVER_BY_CHANCE = 12
_LONGER_THAN_NAMES = 20
_USUAL_NAMES = ("authorization", "api-key", "apikey", "token", "password")
# Between a name and its key, as in `{"name": "X-Key", "value": ...}`.
_GAP = r"\W{1,8}(?:(?i:value|bearer|basic|token)\W{1,8})?"


def looksLikeKey(value: str) -> bool:
    """For a value whose place hints at a key, and may as well hold a name or an address."""
    isOpaque = len(value) >= _LONGER_THAN_NAMES or any(map(str.isdigit, value))
    return isOpaque and "@" not in value and "://" not in value


class Keys:
    """Hides `secrets`. `names` are those of the headers and parameters that the entry sets."""

    def __init__(self, secrets: Iterable[str], names: Iterable[str]) -> None:
        # Once for a response, since it is slow. Each has the length of the secret that it spells.
        self._spelt = [(len(each), spellingsOf(each, 1)) for each in set(secrets)]
        self._names = {*_USUAL_NAMES, *names}

    def outOfError(self, text: str) -> str:
        return concealed(self.outOfData(text), self._spellings(SHORTEST_SECRET))

    def outOfData(self, text: str) -> str:
        """A short one may be a word of the data, so is hidden only where it is named as a key."""
        long = self._spellings(_NEVER_BY_CHANCE)
        text = concealed(text, long)
        if not (short := [each for each in self._spellings(1) - long if each in text]):
            return text
        names = "|".join(re.escape(each).replace(r"\-", "[-_]") for each in self._names)
        named = rf"(?<![A-Za-z0-9])(?i:{names}){_GAP}|(?i:key|token|session)="
        anyKey = "|".join(map(re.escape, short))
        return re.sub(rf"({named})(?:{anyKey})(?![\w-])", r"\1[secret]", text)

    def _spellings(self, shortest: int) -> set[str]:
        return {it for length, spellings in self._spelt if length >= shortest for it in spellings}
