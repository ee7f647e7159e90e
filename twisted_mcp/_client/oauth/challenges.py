"""Reading what a server asks for when it refuses a request: RFC 6750, section 3, and RFC 9728."""

import re
from collections.abc import Iterable

import attrs

_WORD = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
# A scheme, or else a parameter. Some servers leave a URL unquoted, so a bare value may be anything.
_ITEM = re.compile(rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s,]*)))?')
_SCOPE = re.compile(r"[\x21\x23-\x5b\x5d-\x7e]+")
_LACKS_SCOPES = "insufficient_scope"


@attrs.frozen
class Challenge:
    """A refusal that a new token, or a new proof, may overcome."""

    error: str | None = None
    scopes: tuple[str, ...] = ()
    metadataURL: str | None = None
    needsDPoP: bool = False

    @property
    def lacksScopes(self) -> bool:
        return self.error == _LACKS_SCOPES

    def asStepUp(self) -> "Challenge":
        return attrs.evolve(self, error=_LACKS_SCOPES)


def challengeOf(status: int, header: str) -> Challenge | None:
    """The challenge in a response with this `WWW-Authenticate`, or `None` if it has none for us."""
    schemes = _schemes(header)
    offered = [schemes[name] for name in ("bearer", "dpop") if name in schemes]
    if schemes and not offered:
        return None
    said = {name: value for each in reversed(offered) for name, value in each.items()}
    challenge = Challenge(
        said.get("error"),
        scopesIn(said.get("scope", "").split()),
        said.get("resource_metadata") or None,
        needsDPoP="dpop" in schemes and "bearer" not in schemes,
    )
    return challenge if status == 401 or (status == 403 and challenge.lacksScopes) else None


def scopesIn(words: Iterable[object]) -> tuple[str, ...]:
    """Those that are well-formed scopes, each once, in their order."""
    return tuple(dict.fromkeys(w for w in words if isinstance(w, str) and _SCOPE.fullmatch(w)))


def _schemes(header: str) -> dict[str, dict[str, str]]:
    schemes: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for item in _ITEM.finditer(header):
        name, inQuotes, bare = item[1].lower(), item[2], item[3]
        if inQuotes is not None:
            parameters[name] = re.sub(r"\\(.)", r"\1", inQuotes)
        elif bare is not None:
            parameters[name] = bare
        else:
            parameters = schemes.setdefault(name, {})
    return schemes
