"""Restating a hand-written schema, so that the validator reads it as its author meant."""

import re
from typing import Any

# The keywords that hold values, and those that map names to schemas.
_VALUES = frozenset({"const", "enum", "default", "examples", "dependentRequired"})
_NAMED = frozenset({"properties", "$defs", "definitions", "dependentSchemas", "dependencies"})
# Annotations in draft 2020-12, which the validator would enforce under earlier drafts.
_ANNOTATIONS = frozenset({"contentEncoding", "contentMediaType"})

# An escape, a set, a count of repeats, or a brace that is none of these.
_TOKEN = re.compile(
    r"\\[pPux]\{[\w=]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]?|\{\d*,\d*\}|\{\d+\}|[{}]", re.S
)
# A dash beside a class, as in `[\w-.]`, cannot make a range.
_SET_TOKEN = re.compile(r"-?(?P<kind>\\[dDsSwW])-?|\\.", re.S)


def restated(schema: Any) -> Any:
    """A copy for the validator alone. It is never published."""
    if isinstance(schema, list):
        return [restated(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        keyword: _restatedMember(keyword, value)
        for keyword, value in schema.items()
        if not (keyword in _ANNOTATIONS and isinstance(value, str))
    }


def _restatedMember(keyword: str, value: Any) -> Any:
    if keyword == "pattern" and isinstance(value, str):
        return _pattern(value)
    if keyword == "patternProperties" and isinstance(value, dict):
        members: dict[str, Any] = {}
        for given, each in value.items():
            pattern, schema = _pattern(given), restated(each)
            # Two spellings of one pattern both apply.
            members[pattern] = (
                {"allOf": [members[pattern], schema]} if pattern in members else schema
            )
        return members
    if keyword in _NAMED and isinstance(value, dict):
        return {name: restated(each) for name, each in value.items()}
    return value if keyword in _VALUES else restated(value)


def _pattern(given: str) -> str:
    """Spells out the plain characters that JavaScript takes as such, and the validator does not."""

    def translate(token: re.Match[str]) -> str:
        if token[0] in ("{", "}"):
            return "\\" + token[0]
        return _SET_TOKEN.sub(_inSet, token[0]) if token[0][0] == "[" else _unescaped(token[0])

    return _TOKEN.sub(translate, given)


def _inSet(token: re.Match[str]) -> str:
    return token[0].replace("-", r"\-") if token["kind"] else _unescaped(token[0])


def _unescaped(token: str) -> str:
    # To the validator, `\<` and `\>` are the edges of a word.
    isPlain = token[0] == "\\" and (token[1] in "<>" or not token[1].isascii())
    return token[1] if isPlain else token
