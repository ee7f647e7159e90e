"""An OpenAPI or Swagger document, as plain JSON."""

import json
import re
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from weakref import WeakValueDictionary

from ..._client.members import lenient
from ..._schema.keywords import pointedAt
from ..._wire.codec import JSON, decode, quoted
from ..._wire.errors import ProtocolError
from .yamltext import fromYAML

MAX_BYTES = 2**26
MAX_DEPTH = 128
_MAX_HOPS = 32

# The gateway's file is read again whenever it is saved, and a large document is slow to parse.
_inUse: "WeakValueDictionary[bytes, Document]" = WeakValueDictionary()


class Unservable(ValueError):
    """An operation cannot be made a tool. Its text says why."""


class Document:
    """The same bytes give the same object, for as long as that is in use."""

    def __init__(self, root: Any) -> None:
        if type(root) is not dict or not root.keys() & {"openapi", "swagger"}:
            raise ValueError('it has no "openapi" or "swagger" at its top, so it describes no API')
        version = str(root.get("openapi", root.get("swagger"))).strip()
        if not re.match(r"[23](\.|$)", version):
            raise ValueError(f"its version is {quoted(version)}; expected 2.0, 3.0 or 3.1")
        level: list[Any] = [root]
        for _ in range(MAX_DEPTH):
            members = (
                it for each in level for it in (each.values() if type(each) is dict else each)
            )
            level = [it for it in members if type(it) is dict or type(it) is list]
        if level:
            raise ValueError(f"it is nested over {MAX_DEPTH} levels deep")
        self.root: JSON = root
        self.isSwagger = version.startswith("2")
        # Only 3.0 says to ignore the styles of a multipart body's fields.
        self.stylesParts = not re.match(r"3(\.0|$)", version)

    @classmethod
    def parse(cls, data: bytes) -> "Document":
        """Raises `ValueError`."""
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB")
        if (known := _inUse.get(digest := sha256(data).digest())) is not None:
            return known
        try:
            text = data.decode(json.detect_encoding(data))
            if re.match(r"\s*<", text):
                raise ValueError(
                    "it is a web page; give the API's JSON or YAML, such as /openapi.json"
                )
            isJSON = re.match(r"\s*\{", text)
            root = decode(text.encode()) if isJSON else fromYAML(text, MAX_DEPTH, MAX_BYTES)
        except UnicodeError as error:
            raise ValueError(f"it is not UTF-8 ({error}); save it as that") from None
        except ProtocolError as error:
            raise ValueError(error.message.replace("the message", "it", 1)) from None
        return _inUse.setdefault(digest, cls(root))

    @classmethod
    def read(cls, file: Path) -> "Document":
        """Raises `ValueError`, which names the file."""
        try:
            with file.open("rb") as stream:
                return cls.parse(stream.read(MAX_BYTES + 1))
        except OSError as error:
            raise ValueError(f"cannot read {file}: {error.strerror}") from None
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None

    def target(self, reference: str) -> Any:
        """Raises `Unservable`."""
        if not reference.startswith("#"):
            raise Unservable(
                f"it refers to another document, {quoted(reference, 200)}; bundle them into one"
            )
        try:
            return pointedAt(self.root, reference)
        except LookupError:
            raise Unservable(f"it refers to {quoted(reference, 200)}, which is missing") from None

    def resolved(self, given: Any) -> JSON:
        """An object, or the one that it refers to. Raises `Unservable`."""
        for _ in range(_MAX_HOPS):
            if type(given) is not dict:
                raise Unservable(f"it has {quoted(given)} where an object belongs")
            if type(reference := given.get("$ref")) is not str:
                return given
            beside = {key: value for key, value in given.items() if key != "$ref"}
            given = self.target(reference)
            given = given | beside if beside and type(given) is dict else given
        raise Unservable(f"its reference {quoted(reference, 200)} leads round in a circle")

    def server(self, source: str, *holders: JSON) -> str:
        """The address that the first of these or the document gives, as seen from `source`."""
        if self.isSwagger:
            schemes, host = lenient(self.root, "schemes", list), lenient(self.root, "host", str)
            schemes = schemes or [urlsplit(source).scheme]
            scheme = "http" if "http" in schemes and "https" not in schemes else "https"
            base = "/" + lenient(self.root, "basePath", str).lstrip("/")
            return f"{scheme}://{host}{base}" if host else urljoin(source, base)
        servers = (it for each in (*holders, self.root) for it in lenient(each, "servers", list))
        server = next((each for each in servers if type(each) is dict), {})
        url = lenient(server, "url", str).strip() or "/"
        for name, variable in lenient(server, "variables", dict).items():
            if type(variable) is dict and "default" in variable:
                url = url.replace(f"{{{name}}}", str(variable["default"]))
        return urljoin(source, url)
