"""What the user of a toolset must supply, such as a key or a folder, in environment variables."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import msgspec

from .._wire.codec import JSON
from .._wire.errors import ToolError
from .._wire.messages import present

REQUIRED: Any = object()
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
# A host leaves this in the variable if its user has left the field of a bundle empty.
_UNFILLED = re.compile(r"\$\{user_config\.\w+\}")
# Editors and file dialogues put marks of byte order and of direction round what is copied.
_MARKS = "\ufeff\u202a\u202c"
_QUOTES = ('""', "''", "\u201c\u201d")
_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)(?![^/\\])|^%(\w+)%")
# A bundle sets this. It runs in its own folder, which the next version replaces.
BUNDLE_VARIABLE = "TWISTED_MCP_BUNDLE"


def pathIn(text: str) -> Path:
    """A path as people paste it, where no shell has removed its quotes or filled in its variables.

    Raises `KeyError` for a variable that is not set, or the `~` of a user who does not exist.
    """

    def valueOf(found: re.Match[str]) -> str:
        name = "".join(found.groups(""))
        # Each system has only one of these two.
        return os.path.expanduser("~") if name in ("HOME", "USERPROFILE") else os.environ[name]

    if len(text) > 2 and text[0] + text[-1] in _QUOTES:
        text = text[1:-1]
    path = os.path.expanduser(_VARIABLE.sub(valueOf, text))
    if path.startswith("~"):
        raise KeyError(path)
    return Path(path)


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError
    return number


# For each kind: its name in a host's form, its reader, and how to ask for it.
_KINDS: dict[type, tuple[str, Callable[[str], object], str]] = {
    str: ("string", str, "text"),
    int: ("number", int, "a whole number"),
    float: ("number", _finite, "a number, such as 2.5"),
    bool: ("boolean", lambda text: _TRUTHS[text.lower()], "true or false"),
    Path: ("file", pathIn, "a full path, or one such as ~/Documents"),
}


class UserSetting(msgspec.Struct, frozen=True):
    """One environment variable that a toolset has declared."""

    name: str
    kind: type
    description: str
    default: Any
    isSecret: bool
    isFolder: bool

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.name):
            raise ValueError(f"{self.name!r} cannot name a variable; write it as in SHOP_KEY")
        if self.kind not in _KINDS:
            raise TypeError(f"setting {self.name}: its kind must be str, int, float, bool or Path")
        if self.isFolder and self.kind is not Path:
            raise TypeError(f"setting {self.name}: folder=True is for the kind Path")
        if self.isSecret and (self.kind is not str or self._hasDefault):
            raise TypeError(
                f"setting {self.name}: a secret is a str, with no default but None, since "
                "defaults are published"
            )
        # What a path comes to depends on its user's machine.
        if self._hasDefault and self.kind is not Path:
            self._parse(str(self.default), f"the default of {self.name}", TypeError)

    @property
    def _hasDefault(self) -> bool:
        return self.default is not REQUIRED and self.default is not None

    def text(self) -> str:
        """What the variable holds, or nothing if the user has given nothing."""
        text = os.environ.get(self.name, "").strip().strip(_MARKS).strip()
        return "" if _UNFILLED.fullmatch(text) else text

    def read(self) -> Any:
        if text := self.text():
            value = self._parse(text, self.name, ToolError)
            # A host hands the default back, and the author may mean a file in the bundle by it.
            isAstray = isinstance(value, Path) and not value.is_absolute()
            if isAstray and BUNDLE_VARIABLE in os.environ and value != Path(str(self.default)):
                raise ToolError(f"{self.name} must be {_KINDS[Path][2]}, not {text!r}")
            return value
        if self.default is REQUIRED:
            raise ToolError(
                f"{self.name} is not set ({self.description.rstrip('.')}); give it in the host's "
                "settings for this server, or as an environment variable"
            )
        return self._parse(str(self.default), self.name, ToolError) if self._hasDefault else None

    def describe(self) -> JSON:
        """For whoever asks the user for it, in the terms of a bundle's manifest."""
        default: object = None
        if self.kind is Path and self._hasDefault:
            # An absolute path was worked out on this machine, and would be wrong on another.
            given = Path(self.default)
            default = None if given.is_absolute() else given.as_posix()
        elif self._hasDefault:
            default = _KINDS[self.kind][1](str(self.default))
        return present(
            type="directory" if self.isFolder else _KINDS[self.kind][0],
            description=self.description,
            required=self.default is REQUIRED,
            default=default,
            sensitive=self.isSecret or None,
        )

    def _parse(self, text: str, what: str, error: type[Exception]) -> object:
        _, parse, wanted = _KINDS[self.kind]
        try:
            return parse(text)
        except (KeyError, ValueError):
            raise error(f"{what} must be {wanted}, not {text!r}") from None


class BadSettings(ToolError):
    """Settings are missing or wrong. Its text may show their values, so clients get `names`."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__(". ".join(problems.values()))
        self.names = list(problems)


def checkSettings(settings: Iterable[UserSetting]) -> None:
    """Raise one error for all that are missing or wrong."""
    problems = {}
    for each in settings:
        try:
            each.read()
        except ToolError as error:
            problems[each.name] = str(error)
    if problems:
        raise BadSettings(problems)
