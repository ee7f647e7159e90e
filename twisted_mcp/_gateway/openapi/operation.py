"""One operation as a tool: its arguments, and the request that they make."""

import re
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_plus

import attrs

from ..._client.members import lenient
from ..._fetch.cleartext import credentialsIn
from ..._fetch.origin import checkedURL
from ..._schema.handwritten import HandwrittenInput
from ..._schema.keywords import partsOf, typesIn
from ..._schema.portable import portable
from ..._schema.shape import Mismatch
from ..._wire.codec import JSON, quoted
from ..._wire.messages import present
from ..entries import shortened
from . import swagger
from .bodies import OTHER_METHOD, Body, isJSON, preferred
from .document import Document, Unservable
from .paths import VARIABLE, Paths
from .redirects import SAFE_METHODS
from .schemas import Schemas, clipped
from .styles import Style, escaped

# In the order in which they get a name that several want, each with its default style.
_PLACES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# No argument sets these. They frame a request, authorize it, or send it somewhere else.
_OUR_HEADERS = re.compile(
    r"accept(-encoding)?|authorization|cookie|host|connection|keep-alive|upgrade|expect|te|trailer"
    r"|content-(type|length)|transfer-encoding|proxy-.*|forwarded|x-forwarded-.*"
    r"|x-(http-)?method(-override)?|x-(original|rewrite)-ur[il]"
)
# Some servers decode a path before they resolve it, and some drop what follows a semicolon.
_DOT_SEGMENT = re.compile(r"(^|[/\\])\.\.?($|[/\\;])")
_LONGEST_DESCRIPTION = 2000
# Gemini CLI adds this argument to every tool, for its own scheduler.
_HOSTS_OWN = "wait_for_previous"


@attrs.frozen
class Request:
    """What is to be sent."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


@attrs.frozen
class Argument:
    """Where one of a tool's arguments goes: to a parameter, a "field" of the body or the "body"."""

    place: str
    name: str
    schema: JSON
    isRequired: bool
    style: Style = Style("form", explodes=True)


class Operation:
    """`given` has its path's parameters too. Raises `Unservable`.

    `fixed` has the place and the `folded` name of each parameter that the entry sets itself.
    """

    def __init__(
        self,
        method: str,
        address: str,
        path: str,
        given: JSON,
        document: Document,
        schemas: Schemas,
        paths: Paths,
        fixed: frozenset[tuple[str, str]],
    ) -> None:
        self._method, self._given = method, given
        # The address may have a query of its own, such as a key.
        self._base, _, self._query = checkedURL(address).partition("?")
        # Some documents tell two operations on one path apart by a fragment.
        self._path = "/" + path.partition("#")[0].removeprefix("/")
        if _DOT_SEGMENT.search(unquote(self._path)):
            raise Unservable("its path has a dot segment")
        self._document, self._schemas, self._paths = document, schemas, paths
        query = parse_qsl(self._path.partition("?")[2], keep_blank_values=True)
        self._fixed = fixed | {("query", folded(name)) for name, _ in query}
        self._definitions: JSON = {}
        self._body: Body | None = None
        self._needsBody = False
        # The schema of arguments that it does not name, which are further fields of the body.
        self._others: Any = False
        parameters, body = self._declared()
        self._arguments: dict[str, Argument] = {}
        for each in [*self._parameters(parameters), *self._fields(body)]:
            self._arguments[self._nameFor(each)] = each

    def definition(self, name: str) -> JSON:
        given, method = self._given, self._method
        texts = [lenient(given, key, str).strip() for key in ("summary", "description")]
        about = "\n\n".join(filter(None, dict.fromkeys(texts))) or f"{method.upper()} {self._path}"
        about = f"Deprecated. {about}" if given.get("deprecated") is True else about
        # Never `idempotentHint`, which would let the gateway run a lost call again.
        hints = present(
            readOnlyHint=method in SAFE_METHODS, destructiveHint=method == "delete" or None
        )
        return {
            "name": name,
            "description": clipped(about, _LONGEST_DESCRIPTION),
            "inputSchema": portable(self._schema()),
            "annotations": hints,
        }

    def request(self, given: JSON) -> Request:
        """Raises `Mismatch`."""
        known = self._arguments
        given = {key: it for key, it in given.items() if key != _HOSTS_OWN or key in known}
        if self._others is False and (unknown := [key for key in given if key not in known]):
            complaint = f"is unknown; expected one of: {clipped(', '.join(known), 2000)}"
            raise Mismatch([((unknown[0],), complaint if known else "is unknown; expected none")])
        values = self._input.load(given)
        headers = {} if ("header", "accept") in self._fixed else {"accept": self._accepted()}
        inPath, query, cookies = {}, [], []
        for key, each in known.items():
            if (value := values.get(key)) is None and not each.isRequired:
                continue
            try:
                if each.place == "path":
                    inPath[each.name] = _segment(each, value)
                elif each.place == "query":
                    query += self._pairs(each, value)
                elif each.place == "cookie":
                    cookies += self._pairs(each, value)
                elif each.place == "header" and (each.isRequired or each.style.writes(value)):
                    headers[each.name.lower()] = _header(each, value)
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(key)) from None
        target = "".join(
            inPath[piece] if at % 2 else escaped(piece, "/?%:@!$&'()*+,;=")
            for at, piece in enumerate(VARIABLE.split(self._path))
        )
        if _DOT_SEGMENT.search(unquote(target.partition("?")[0])):
            raise Mismatch.of('would put "." or ".." in the path, and so leave its route')
        url = self._base.rstrip("/") + target
        if inPath and (rival := self._rivalAt(url, isRedirect=False)):
            raise Mismatch.of(f"would lead to {quoted(rival, 200)}, which is another operation")
        if cookies:
            headers["cookie"] = "; ".join(cookies)
        data = None
        if (body := self._encodedBody(values)) is not None:
            headers["content-type"], data = body
        return Request(self._method, self._withQuery(url, query), headers, data)

    def onward(self, url: str) -> str | None:
        """The address at which to go on after a redirect to `url`, unless that is not allowed.

        Another operation may be left out, or need a scope or an approval that this one does not.
        """
        place, _, query = url.partition("?")
        if _DOT_SEGMENT.search(unquote(place)) or self._rivalAt(place, isRedirect=True):
            return None
        ours = {name for name, _ in parse_qsl(self._query, keep_blank_values=True)}
        kept = [it for it in query.split("&") if unquote_plus(it.partition("=")[0]) not in ours]
        # A link that is signed needs no key of ours, and may not be added to.
        return url if credentialsIn(f"?{'&'.join(kept)}", {}) else self._withQuery(place, kept)

    def _rivalAt(self, url: str, isRedirect: bool) -> str | None:
        return self._paths.rival(self._method, self._base, self._path, url, isRedirect)

    def _withQuery(self, url: str, pairs: list[str]) -> str:
        query = "&".join(filter(None, [*pairs, self._query]))
        return f"{url}{'&' if '?' in url else '?'}{query}" if query else url

    def _declared(self) -> tuple[list[JSON], JSON]:
        document, given = self._document, self._given
        found = [document.resolved(each) for each in given["parameters"]]
        if not all(type(each.get("name")) is str for each in found):
            raise Unservable("it has a parameter with no name")
        # An operation's own come later, and replace those of its path.
        parameters = list({(str(each.get("in")), each["name"]): each for each in found}.values())
        if document.isSwagger:
            return swagger.restated(parameters, self._mediaTypes("consumes"))
        return parameters, document.resolved(given.get("requestBody") or {})

    def _mediaTypes(self, key: str) -> list[str]:
        holder = self._given if key in self._given else self._document.root
        return [each for each in lenient(holder, key, list) if type(each) is str]

    def _parameters(self, parameters: list[JSON]) -> Iterator[Argument]:
        variables = dict.fromkeys(VARIABLE.findall(self._path))
        declared = {each["name"]: each for each in parameters if each.get("in") == "path"}
        for each in parameters:
            if type(each.get("in")) is not str or each["in"] not in _PLACES:
                raise Unservable(f"its parameter {quoted(each['name'])} is in no known place")
        for name in variables:
            yield self._parameter("path", declared.get(name, {"name": name}))
        for place in ("query", "header", "cookie"):
            for each in parameters:
                if each["in"] == place and each["name"] and not self._isOurs(place, each["name"]):
                    yield self._parameter(place, each)

    def _isOurs(self, place: str, name: str) -> bool:
        if place == "cookie":
            return ("header", "cookie") in self._fixed
        isOurHeader = place == "header" and _OUR_HEADERS.fullmatch(folded(name))
        return bool(isOurHeader) or (place, folded(name)) in self._fixed

    def _parameter(self, place: str, given: JSON) -> Argument:
        name = given["name"]
        if place == "header" and not _TOKEN.fullmatch(name):
            raise Unservable(f"{quoted(name)} cannot be the name of a header")
        media = next(iter(lenient(given, "content", dict).values()), given)
        schema = self._converted(self._document.resolved(media).get("schema", {"type": "string"}))
        if about := lenient(given, "description", str):
            schema = schema | {"description": clipped(about, _LONGEST_DESCRIPTION // 2)}
        isRequired = place == "path" or given.get("required") is True
        return Argument(place, name, schema, isRequired, Style.of(given, _PLACES[place]))

    def _fields(self, given: JSON) -> Iterator[Argument]:
        if not (content := lenient(given, "content", dict)):
            return
        mediaType = preferred(list(content))
        media = self._document.resolved(content[mediaType] or {})
        written, isOpen = self._withSubtypes(media.get("schema"))
        encodings, stylesParts = lenient(media, "encoding", dict), self._document.stylesParts
        body = Body.of(mediaType, self._converted(written), encodings, stylesParts)
        self._body, self._needsBody, schema = body, given.get("required") is True, body.schema
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        parts = list(partsOf(schema, {}, ("anyOf", "allOf")))
        isObject = "object" in (typesIn(schema) or ["object"]) and (properties or others is False)
        if not isObject or any(
            "$ref" in part or part.get("properties", {}).keys() - properties.keys()
            for part in parts
        ):
            about = present(description=lenient(given, "description", str)[:1000] or None)
            yield Argument("body", "body", about | schema, self._needsBody)
            return
        self._others = isOpen if others in (None, False) else others
        required = schema.get("required", ())
        for name, each in ({name: {} for name in required} | properties).items():
            yield Argument("field", name, each, self._needsBody and name in required)

    def _withSubtypes(self, written: Any) -> tuple[Any, bool]:
        """A base type as the union of its subtypes, and whether it has any that are not known."""
        base = self._document.resolved(written) if type(written) is dict else {}
        if "discriminator" not in base or base.keys() & {"oneOf", "anyOf"}:
            return written, False
        mapping = lenient(lenient(base, "discriminator", dict), "mapping", dict)
        subtypes = [{"$ref": it} for it in mapping.values() if str(it).startswith("#")]
        return {"anyOf": [*subtypes, written]} if 0 < len(subtypes) <= 20 else written, True

    def _converted(self, written: Any) -> JSON:
        schema, definitions = self._schemas.convert(written)
        self._definitions |= definitions
        return schema

    def _nameFor(self, argument: Argument) -> str:
        """Models' APIs refuse a name such as `$top` or `page[size]`."""
        legal = re.sub(r"[^A-Za-z0-9_.-]+", "_", argument.name)
        legal = (legal if legal == argument.name else legal.strip("_")) or "value"
        place = "body" if argument.place == "field" else argument.place
        digest = sha256(ascii(argument.name).encode()).hexdigest()[:8]
        names = map(shortened, [legal, f"{place}_{legal}", f"{place}_{legal}_{digest}"])
        return next(each for each in names if each not in self._arguments)

    def _schema(self) -> JSON:
        return present(
            type="object",
            properties={key: each.schema for key, each in self._arguments.items()},
            required=[key for key, each in self._arguments.items() if each.isRequired] or None,
            additionalProperties=self._others,
            **{"$defs": self._definitions or None},
        )

    @cached_property
    def _input(self) -> HandwrittenInput:
        return HandwrittenInput(self._schema())

    @cached_property
    def _wholeBody(self) -> HandwrittenInput:
        """It may have rules about several fields, which a tool's schema cannot have at its top."""
        assert self._body is not None
        return HandwrittenInput(self._body.schema | {"$defs": self._definitions})

    def _pairs(self, argument: Argument, value: Any) -> list[str]:
        """The members of an object become parameters, and must not pass for other ones."""
        if not argument.style.writes(value):
            return []
        place, pairs = argument.place, argument.style.inQuery(argument.name, value)
        others = {it.name for it in self._arguments.values() if it.place == place}
        others = (others | {OTHER_METHOD}) - {argument.name}
        for name in (unquote(name) for name, _ in pairs):
            if name in others or self._isOurs(place, name.partition("[")[0]):
                raise Mismatch.of(f"cannot have the member {quoted(name)}, which is set elsewhere")
        return list(map("=".join, pairs))

    def _encodedBody(self, values: JSON) -> tuple[str, bytes] | None:
        if self._body is None:
            return None
        fields, named = {}, {it.name for it in self._arguments.values() if it.place == "field"}
        for key, value in values.items():
            if (argument := self._arguments.get(key)) is None:
                if key in named:
                    raise Mismatch([((key,), "goes by another name here; see the tool's schema")])
                fields[key] = value
            elif argument.place == "field":
                fields[argument.name] = value
            elif argument.place == "body":
                return self._body.encoded(value)
        if not fields and not self._needsBody:
            return None
        return self._body.encoded(self._wholeBody.load(fields))

    def _accepted(self) -> str:
        """The media types of its successes, with JSON first."""
        types = self._mediaTypes("produces")
        for status, response in lenient(self._given, "responses", dict).items():
            try:
                if status.startswith("2"):
                    types += lenient(self._document.resolved(response), "content", dict)
            except Unservable:
                # No answer is checked, so nothing else depends on it.
                continue
        types = [each for each in dict.fromkeys(types) if re.fullmatch(r"[ -~]+", each)]
        wanted = [each for each in types if isJSON(each)] or types
        return ", ".join([*wanted, "*/*;q=0.1"]) if wanted else "*/*"


def folded(name: str) -> str:
    """Many servers cannot tell apart the names that this makes equal."""
    return name.strip().lower().replace("_", "-")


def _segment(argument: Argument, value: Any) -> str:
    text = argument.style.inline(argument.name, value, escaped)
    if not text:
        raise Mismatch.of("is part of the path, so it cannot be empty")
    return text


def _header(argument: Argument, value: Any) -> str:
    text = argument.style.inline(argument.name, value, str)
    if not re.fullmatch(r"[ -~\t]*", text):
        raise Mismatch.of("goes in a header, so it must be one line of ASCII")
    return text
