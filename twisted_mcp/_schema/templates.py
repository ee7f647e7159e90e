"""RFC 6570 URI templates, matched in linear time."""

import re
from urllib.parse import unquote

_EXPRESSION = re.compile(r"\{([^{}]*)\}")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_ESCAPES = re.compile(r"\0|^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.(?:[/\\]|$)")


class Template:
    """A URI with `{name}`, at most one `{+path}`, and at the end `{?query,names}`."""

    def __init__(self, text: str) -> None:
        pieces = _EXPRESSION.split(text)
        self._literals, expressions = pieces[::2], pieces[1::2]
        self.query: list[str] = []
        if expressions and expressions[-1].startswith("?") and not self._literals[-1]:
            self.query = expressions.pop()[1:].split(",")
            self._literals.pop()
        self.path = [expression.removeprefix("+") for expression in expressions]
        self.variables = self.path + self.query
        spanning = [index for index, name in enumerate(expressions) if name.startswith("+")]
        # The variable that takes what the others, matched from both ends, leave over.
        self._middle = spanning[0] if spanning else len(self.path) - 1
        self._spans = bool(spanning)

        if not _SCHEME.match(text):
            raise ValueError('it must begin with a scheme, such as "item://"')
        if not all(map(_NAME.fullmatch, self.variables)) or re.search(
            "[{}]", "".join(self._literals)
        ):
            raise ValueError("the supported forms are {name}, {+path} and, last, {?one,other}")
        if len(set(self.variables)) < len(self.variables):
            raise ValueError("it names a variable twice")
        if len(spanning) > 1 or not all(self._literals[1:-1]):
            raise ValueError("it is ambiguous; use one {+path} at most, and text between variables")

    def match(self, uri: str) -> dict[str, str] | None:
        """The decoded variables that expand to `uri`, or `None`."""
        path, _, query = uri.partition("?") if self.query else (uri, "", "")
        found = self._matchPath(path)
        if found is None:
            return None
        for pair in filter(None, query.split("&")):
            name, _, value = pair.partition("=")
            if name not in self.query or name in found:
                return None
            found[name] = value
        try:
            return {name: unquote(value, errors="strict") for name, value in found.items()}
        except UnicodeError:
            return None

    def _matchPath(self, path: str) -> dict[str, str] | None:
        first, last = self._literals[0], self._literals[-1]
        if not self.path:
            return {} if path == first else None
        if not (path.startswith(first) and path.endswith(last)):
            return None
        start, end = len(first), len(path) - len(last)
        found = {}
        for index in range(self._middle):
            stop = path.find(self._literals[index + 1], start + 1, end)
            if stop < 0:
                return None
            found[self.path[index]] = path[start:stop]
            start = stop + len(self._literals[index + 1])
        for index in range(len(self.path) - 1, self._middle, -1):
            stop = path.rfind(self._literals[index], start, end - 1)
            if stop < 0:
                return None
            found[self.path[index]] = path[stop + len(self._literals[index]) : end]
            end = stop
        middle = self.path[self._middle]
        found[middle] = path[start:end]
        for name, value in found.items():
            forbidden = "?#" if self._spans and name == middle else "/?#"
            if not value or any(character in value for character in forbidden):
                return None
        return found


def escapesFolder(value: str) -> bool:
    """Whether `value`, joined to a folder's path, could name something outside it."""
    return _ESCAPES.search(value) is not None
