"""Reading a SKILL.md, and making of it one that every host reads alike.

A host parses the frontmatter itself, and drops the skill unless it finds what was listed. Hosts'
parsers differ: some know YAML 1.1, where `no` is false and `2026-01-05` a date, some 1.2, and some
only a subset. So frontmatter on which they could disagree is served written out again, quoted.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..._wire.codec import JSON, quoted
from .walking import BrokenSkill

try:
    import yaml  # type: ignore[import-untyped, unused-ignore]
except ImportError:
    raise ImportError("skills need PyYAML; install twisted-mcp with its extra `skills`") from None

MAX_CHARACTERS = 2**15
MAX_DEPTH = 16
# The fields that the format gives as text, with the most characters that each may have.
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
# A top-level field, the gap after its colon, and its value with the lines that continue that.
# Only a description is sure to be text if it begins on the next line.
_FIELD = re.compile(
    r"^([\w-]+):((?<=^description:) *\n +|[ \t\xa0]+)(\S.*(?:\n(?: *\n)* +\S.*)*)", re.MULTILINE
)
# Values that are not YAML, though their authors' meaning is plain.
_PROSE = re.compile(
    r"""  [`@*%] | [->] [ ]+ \S                                         # `git` commits
        | (?!["'\[{|>&!\#]) [^\t]*? (:(\s|$) | [\t\x85\u2028\u2029])    # Use when: asked
        | ("[^"\\]*" | '([^']|'')*+') [ ]* [^\s\#]                      # "Tie" it
        | (\[[^]]*\]++ | \{[^}]*\}++) [ ]* [^\s\#]                      # [file] [mode]
    """,
    re.VERBOSE,
)
_INDENTED_FIELD = re.compile(r"\n +[a-z][\w-]*:(\s|$)")

# Bare values that are not text, and that all parsers agree on.
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,4})?")
# Bare values that some parser may take for other than text.
_DOUBTFUL = re.compile(
    r"[-+.0-9][0-9a-fxotz_\s:.+-]*|[-+]?\.(inf|nan)|y|n|yes|no|on|off|true|false|null|~|=|<<|",
    re.IGNORECASE,
)
# JSON leaves these bare. To YAML they are line ends, or forbidden.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def readSkillFile(path: Path, data: bytes) -> tuple[JSON, bytes]:
    """The frontmatter of the SKILL.md that holds `data`, and the bytes to serve for it."""
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BrokenSkill(path, "this is not UTF-8; save the file as that", line) from None
    if not (opening := _OPENING.match(text)):
        raise BrokenSkill(path, "it must open with ---, then its name and description", 1)
    fenceLine = text.count("\n", 0, opening.end())
    if not (closing := _CLOSING.search(text, opening.end())):
        raise BrokenSkill(path, "this frontmatter has no closing ---", fenceLine)
    written = text[opening.end() : closing.start()]
    reading = _Reading(path, fenceLine)
    frontmatter = reading.fieldsOf(written)
    if not reading.isPortable:
        written = "".join(_line(key, value) for key, value in frontmatter.items())
        reading.checkLength(written)
    return frontmatter, f"---\n{written}---{text[closing.end() :]}".encode()


class _Reading:
    """One pass over frontmatter, which finds its values and whether all parsers would."""

    def __init__(self, path: Path, fenceLine: int) -> None:
        self._path = path
        self._fenceLine = fenceLine
        self.isPortable = True

    def fieldsOf(self, written: str) -> JSON:
        self.checkLength(written)
        # PyYAML refuses a tab at the end of a line, which YAML allows.
        lines = (it.rstrip() if it.rstrip(" ").endswith("\t") else it for it in written.split("\n"))
        text = _FIELD.sub(_repaired, "\n".join(lines))
        self.isPortable = text == written and not _UNPRINTABLE.search(text)
        root = self._composed(text)
        if not isinstance(root, yaml.MappingNode):
            raise self._broken("the frontmatter must have fields, as in `name: my-skill`")
        nodes = self._members(root)
        for key in ("name", "description"):
            if key not in nodes:
                raise self._broken(f'the frontmatter needs "{key}", in lower case')
        return {key: self._field(key, node) for key, node in nodes.items()}

    def checkLength(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS - len("---\n---\n"):
            raise self._broken(f"the frontmatter is over {MAX_CHARACTERS} characters")

    def _composed(self, text: str) -> Any:
        try:
            for event, depth in _events(text):
                # A few nested aliases can expand to gigabytes.
                if getattr(event, "anchor", None) or getattr(event, "tag", None):
                    raise self._broken("hosts refuse anchors, aliases and tags; quote it", event)
                if depth > MAX_DEPTH:
                    raise self._broken(f"this is nested over {MAX_DEPTH} deep", event)
            return yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            # What was left open is to blame, rather than the later place where that showed.
            isOpen = re.search("flow|quoted|simple key", error.context or "")
            mark: Any = (isOpen and error.context_mark) or error.problem_mark
            reason = ", ".join(filter(None, (error.context, error.problem)))
            line = mark.line
        except yaml.reader.ReaderError as error:
            reason, line = error.reason, text.count("\n", 0, error.position)
        raise BrokenSkill(self._path, f"this is not YAML: {reason}", self._fenceLine + 1 + line)

    def _field(self, key: str, node: Any) -> Any:
        if key == "metadata":
            return self._metadata(node)
        if key not in _LONGEST:
            return self._value(node)
        text = self._flattened(node) if key == "compatibility" else self._text(node, f'"{key}"')
        if not text.strip() or len(text) > _LONGEST[key]:
            found = len(text) if text.strip() else "none"
            raise self._broken(f'"{key}" takes 1 to {_LONGEST[key]} characters, not {found}', node)
        if key == "name" and not _NAME.fullmatch(text):
            rule = "a-z, 0-9 and single hyphens, as in pdf-forms"
            raise self._broken(f"the name {quoted(text)} may have only {rule}", node)
        return text

    def _metadata(self, node: Any) -> JSON:
        if isinstance(node, yaml.MappingNode):
            return {key: self._flattened(each) for key, each in self._members(node).items()}
        if node.value and self._value(node) is not None:
            raise self._broken('"metadata" must have fields, as in `  version: "1.0"`', node)
        self.isPortable = False
        return {}

    def _flattened(self, node: Any) -> str:
        """Hosts drop a skill that has other than text here, so the rest becomes its JSON."""
        if isinstance(node, yaml.ScalarNode):
            return self._text(node, "this")
        self.isPortable = False
        return json.dumps(self._value(node, isExact=True), ensure_ascii=False)

    def _value(self, node: Any, isExact: bool = False) -> Any:
        """If it `isExact`, a number such as 1.10 stays text, so that no digit is lost."""
        if isinstance(node, yaml.MappingNode):
            return {key: self._value(each, isExact) for key, each in self._members(node).items()}
        if isinstance(node, yaml.SequenceNode):
            self._noteLayout(node)
            return [self._value(each, isExact) for each in node.value]
        if node.style is None and node.value in _CONSTANTS:
            return _CONSTANTS[node.value]
        if node.style is None and _NUMBER.fullmatch(node.value):
            number = json.loads(node.value)
            return node.value if isExact and str(number) != node.value else number
        return self._text(node, "this")

    def _members(self, node: Any) -> dict[str, Any]:
        self._noteLayout(node)
        members = {}
        for keyNode, each in node.value:
            key = self._text(keyNode, "a field's name")
            if key in members:
                raise self._broken(f"{quoted(key)} is given twice", keyNode)
            members[key] = each
        return members

    def _text(self, node: Any, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._broken(f"{what} must be text, or hosts refuse the skill; quote it", node)
        if node.style is None and _DOUBTFUL.fullmatch(node.value):
            self.isPortable = False
        self._noteLayout(node)
        text: str = node.value
        if re.search("[\ud800-\udfff]", text):
            # JSON writes an emoji as two escapes, which PyYAML does not join.
            self.isPortable = False
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text

    def _noteLayout(self, node: Any) -> None:
        """Find the valid YAML that the official TypeScript client does not read."""
        start, end = node.start_mark, node.end_mark
        source = start.buffer[start.index : end.index]
        if getattr(node, "flow_style", False):
            # Only a flat list on one line is sure to be read.
            isRead = re.fullmatch(r"\[[^\n:?\[{]*\]|\{\}", source) is not None
        else:
            isRead = not re.match(r"""["'].*\n|[|>][+-]?[0-9]|\? """, source)
        self.isPortable = self.isPortable and isRead

    def _broken(self, reason: str, at: Any = None) -> BrokenSkill:
        line = self._fenceLine + (0 if at is None else 1 + at.start_mark.line)
        return BrokenSkill(self._path, reason, line)


def _repaired(field: re.Match[str]) -> str:
    """The field as YAML, on as many lines as before so that later errors have the right one."""
    key, gap, value = field.groups()
    uncommented = re.sub(r"\s#.*", "", value)
    # YAML would cut "Triage issue #12" short, and say nothing.
    hasHash = key == "description" and value[0] not in "\"'|>" and re.search(r"(?<!\S)#\S", value)
    isProse = _PROSE.match(uncommented) and not _isCollection(value)
    if (hasHash or isProse) and not _INDENTED_FIELD.search(gap + value):
        return f"{key}: {_json(_folded(value))}" + "\n" * field[0].count("\n")
    # A tab may follow the colon or, in text from a web page, a no-break space.
    return f"{key}: {value}" if gap.strip(" \n") else field[0]


def _isCollection(value: str) -> bool:
    """Whether it is a list or fields in brackets, which may look like prose, as `["a]b"]` does."""
    if value[0] not in "[{":
        return False
    try:
        for _, depth in _events(f"field: {value}"):
            if depth > MAX_DEPTH:
                # The rest is slow to parse, and it is refused later anyway.
                break
    except yaml.YAMLError:
        return False
    return True


def _events(text: str) -> Iterator[tuple[Any, int]]:
    """Each step of the parser, with how deep it then is."""
    depth = 0
    parser = yaml.BaseLoader(text)
    try:
        while (event := parser.get_event()) is not None:
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            yield event, depth
    except (ValueError, OverflowError):
        # PyYAML does not check the range of an escape such as \U00110000.
        reason = "found an escape that is no character"
        raise yaml.MarkedYAMLError(problem=reason, problem_mark=parser.get_mark()) from None


def _folded(value: str) -> str:
    """As YAML joins lines: by a space, or by a line break where there is a blank one."""
    lines = (line.strip() for line in value.split("\n"))
    text = "\n".join(line for line in lines if not re.match(r"#(\s|$)", line)).strip()
    return re.sub(r"\n(\n*)", lambda found: found[1] or " ", text)


def _line(key: str, value: Any) -> str:
    isBare = re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", key) and not _DOUBTFUL.fullmatch(key)
    return f"{key if isBare else _json(key)}: {_json(value)}\n"


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
