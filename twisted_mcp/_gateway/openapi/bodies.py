"""A request's body: which of its media types is used, and the bytes for a value."""

import re
from base64 import b64decode
from collections.abc import Iterator
from secrets import token_hex
from typing import Any
from urllib.parse import unquote

import attrs

from ..._client.members import lenient
from ..._schema.keywords import partsOf, typesIn
from ..._schema.shape import Mismatch
from ..._wire.codec import JSON, encode, quoted
from .document import Unservable
from .styles import Style, plainNumber, textOf

FORM, MULTIPART, _BYTES = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "application/octet-stream",
)
# In a query or a form, this makes Rails, Laravel and others run another method's route.
OTHER_METHOD = "_method"

_TEXT = re.compile(r"text/|[^;]*[/+-](xml|yaml|ndjson|jsonl|json-seq|graphql|sql|javascript|jwt)\b")
_JSON = re.compile(r"[^;]*[/+]json\s*(;|$)")
_TYPE = r"[\w.+-]+/[\w.+-]+"
_DATA_URL = re.compile(rf"data:({_TYPE})?((?:;[^;,]*)*?);base64,", re.ASCII)
_AS_FILE = "In base64, or as data:TYPE;name=FILENAME;base64,... to give its type and name."
_PLAIN = Style("form", explodes=True)


def isJSON(mediaType: str) -> bool:
    return bool(_JSON.match(mediaType.lower()))


def isText(mediaType: str) -> bool:
    return bool(_TEXT.match(mediaType.lower()))


def preferred(mediaTypes: list[str]) -> str:
    """The one that a model is best at filling in."""

    def rank(given: str) -> list[bool]:
        bare = given.partition(";")[0].strip().lower()
        wanted = [bare == "application/json", isJSON(bare), bare == FORM, bare == MULTIPART]
        return [*wanted, bare == "*/*", isText(bare)]

    return max(mediaTypes, key=rank)


@attrs.frozen
class Body:
    """Writes a value that fits `schema` as `mediaType`. `kind` names the way."""

    kind: str
    mediaType: str
    schema: JSON
    # By field: the styles that the document gives, and for a multipart body the media types.
    styles: dict[str, Style] = attrs.Factory(dict)
    partTypes: dict[str, str] = attrs.Factory(dict)

    @classmethod
    def of(cls, mediaType: str, schema: JSON, encodings: JSON, stylesParts: bool) -> "Body":
        """Raises `Unservable`."""
        if not re.fullmatch(r"[ -~]+", mediaType):
            raise Unservable(f"its body has the media type {quoted(mediaType)}")
        bare = mediaType.partition(";")[0].strip().lower()
        encodings = {name: each for name, each in encodings.items() if type(each) is dict}
        isLoose = bare in ("*/*", "application/*")
        if isJSON(bare) or (isLoose and not _isFile(schema)):
            return cls("json", "application/json" if "*" in bare else mediaType, schema)
        if bare == FORM or (bare.startswith("multipart/") and not _isFile(schema)):
            styles = {
                name: Style.of(each, "form")
                for name, each in encodings.items()
                if bare == FORM or (stylesParts and each.keys() & {"style", "explode"})
            }
            schema = schema | {"type": "object"}
            if bare == FORM:
                return cls("form", mediaType, schema, styles)
            types = {name: lenient(each, "contentType", str) for name, each in encodings.items()}
            if fields := schema.get("properties"):
                fields = {name: _typed(each, types.get(name, "")) for name, each in fields.items()}
                schema["properties"] = fields
            return cls("multipart", bare.replace("*", "form-data"), _marked(schema), styles, types)
        about = {key: schema[key] for key in schema.keys() & {"description"}}
        if isText(bare):
            text = schema if "string" in typesIn(schema) else about | {"type": "string"}
            mediaType = "text/plain" if "*" in bare else mediaType
            return cls("text", mediaType, text | {"contentMediaType": mediaType})
        if schema.get("format") in ("byte", "base64") or "contentEncoding" in schema:
            return cls("text", mediaType, schema)
        return cls("bytes", mediaType, _marked(about | {"type": "string", "format": "binary"}))

    def encoded(self, value: Any) -> tuple[str, bytes]:
        """Its `Content-Type` and its bytes. Raises `Mismatch`."""
        isNamed = OTHER_METHOD in self.schema.get("properties", {})
        if self.kind in ("form", "multipart") and OTHER_METHOD in value and not isNamed:
            raise Mismatch([((OTHER_METHOD,), "would change the request's method")])
        if self.kind == "json":
            return self.mediaType, encode(_whole(value))
        if self.kind == "text":
            text = textOf(value)
            isClear = text.isascii() or "charset" in self.mediaType.lower()
            return self.mediaType + ("" if isClear else "; charset=utf-8"), _utf8(text)
        if self.kind == "bytes":
            given, _, data = _file(value)
            return (given or _BYTES) if "*" in self.mediaType else self.mediaType, data
        if self.kind == "form":
            pairs = (pair for field in value.items() for pair in self._pairs(*field))
            return self.mediaType, "&".join(map("=".join, pairs)).encode()
        boundary = token_hex(16)
        line = f"--{boundary}".encode()
        parts = (part for field in value.items() for part in self._parts(*field))
        data = b"".join(b"%b\r\n%b\r\n" % (line, part) for part in parts) + line + b"--\r\n"
        return f"{self.mediaType}; boundary={boundary}", data

    def _pairs(self, name: str, value: Any) -> list[tuple[str, str]]:
        # With no word from the document, the members of two objects would run together.
        default = Style("deepObject", explodes=True) if type(value) is dict else _PLAIN
        return self.styles.get(name, default).inQuery(name, value)

    def _parts(self, name: str, value: Any) -> Iterator[bytes]:
        if value is None:
            return
        declared = self.partTypes.get(name, "").partition(",")[0].strip()
        declared = declared if re.fullmatch(rf"{_TYPE}(;[ -~]*)?", declared, re.ASCII) else ""
        items = value if type(value) is list else [value]
        if self._holdsFiles(name) and all(type(each) is str for each in items):
            for each in items:
                try:
                    given, filename, data = _file(each)
                except Mismatch as mismatch:
                    raise Mismatch(mismatch.under(name)) from None
                yield _part(name, data, given or declared or _BYTES, filename or name)
        elif name in self.styles:
            for key, text in self.styles[name].pairs(name, value, str):
                yield _part(key, _utf8(text))
        elif isJSON(declared):
            yield _part(name, encode(_whole(value)), declared)
        else:
            for each in items:
                implied = "application/json" if type(each) in (dict, list) else ""
                yield _part(name, _utf8(textOf(each)), declared or implied)

    def _holdsFiles(self, name: str) -> bool:
        def parts(schema: Any) -> list[JSON]:
            return list(partsOf(schema, {}, ("anyOf", "allOf")))

        fields = [
            field
            for whole in parts(self.schema)
            for field in parts(
                whole.get("properties", {}).get(name, whole.get("additionalProperties"))
            )
        ]
        return any(
            map(_isFile, fields + [it for each in fields for it in parts(each.get("items"))])
        )


def _isFile(schema: JSON) -> bool:
    isRaw = "contentMediaType" in schema and "contentEncoding" not in schema
    return schema.get("format") == "binary" or (isRaw and _isBinary(schema["contentMediaType"]))


def _isBinary(mediaType: str) -> bool:
    return bool(mediaType) and not isText(mediaType) and not isJSON(mediaType)


def _typed(schema: JSON, mediaType: str) -> JSON:
    """In OpenAPI 3.1, only the media type of its part may say that a field is a file."""
    if "items" in schema:
        return schema | {"items": _typed(schema["items"], mediaType)}
    isBare = schema.keys() <= {"type", "description"} and schema.get("type", "string") == "string"
    return schema | {"format": "binary"} if isBare and _isBinary(mediaType) else schema


def _whole(value: Any) -> Any:
    if type(value) is dict:
        return {name: _whole(each) for name, each in value.items()}
    return list(map(_whole, value)) if type(value) is list else plainNumber(value)


def _marked(schema: Any) -> Any:
    """With each file described as a model is to send it."""
    if type(schema) is not dict:
        return list(map(_marked, schema)) if type(schema) is list else schema
    if _isFile(schema):
        description = f"{schema.get('description', '')} {_AS_FILE}".strip()
        kinds = schema.get("type") if "string" in typesIn(schema) else "string"
        return {"type": kinds, "format": "binary", "description": description}
    nested = schema.keys() & {"items", "anyOf", "allOf", "additionalProperties"}
    made = schema | {keyword: _marked(schema[keyword]) for keyword in nested}
    if "properties" in schema:
        made["properties"] = {name: _marked(each) for name, each in schema["properties"].items()}
    return made


def _file(text: str) -> tuple[str, str, bytes]:
    """Its media type and its name, which may be empty, and its bytes. Raises `Mismatch`."""
    head = _DATA_URL.match(text)
    name = re.search(r";(?:file)?name=([^;]*)", head[2]) if head else None
    letters = "".join(text[head.end() if head else 0 :].split()).rstrip("=")
    try:
        data = b64decode(letters + "=" * (-len(letters) % 4), b"-_", validate=True)
    except ValueError:
        raise Mismatch.of("must be a file's bytes in base64") from None
    return (head and head[1]) or "", unquote(name[1]) if name else "", data


def _part(name: str, data: bytes, mediaType: str = "", filename: str | None = None) -> bytes:
    def inQuotes(text: str) -> str:
        return '"' + re.sub(r'["\\\x00-\x1f]', lambda it: f"%{ord(it[0]):02X}", text) + '"'

    head = f"Content-Disposition: form-data; name={inQuotes(name)}"
    if filename is not None:
        head += f"; filename={inQuotes(filename)}"
    if mediaType:
        head += f"\r\nContent-Type: {mediaType}"
    return _utf8(head) + b"\r\n\r\n" + data


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
