"""How an author declares a view."""

import os
import re
from collections.abc import Iterable
from copy import copy
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self

import attrs

from ..._toolset.caller import listed
from ..._toolset.entry import ResourceOptions
from ..._toolset.resources import declareResource
from ..._toolset.tools import Tool
from ..._wire.codec import JSON, canonical, quoted
from ..._wire.messages import present
from .protocol import MIME_TYPE

_PERMISSIONS = ("camera", "microphone", "geolocation", "clipboardWrite")
# Hosts paste these into a policy, where a space or a semicolon would begin something else.
_ORIGIN = re.compile(r"(https?|wss?)://((\*\.)?[a-z0-9_.-]+|\[[0-9a-f:]+\])(:(\d+|\*))?")


class View:
    """A page in which a host shows a tool's result. Give it to tools as `view=`.

    `html` is the `Path` of a file in UTF-8, which is read now, or the document as a string.

    The page has no network, but for the origins that it may connect to (`connectDomains`), load
    scripts, styles and media from (`resourceDomains`), embed (`frameDomains`) or take as its base
    (`baseUriDomains`). `permissions` asks for any of `"camera"`, `"microphone"`, `"geolocation"`
    and `"clipboardWrite"`. `domain` asks for an origin of its own, in the form that the host
    wants, and `prefersBorder` for a border and a background, or for none.
    """

    def __init__(
        self,
        html: str | os.PathLike[str],
        *,
        connectDomains: Iterable[str] = (),
        resourceDomains: Iterable[str] = (),
        frameDomains: Iterable[str] = (),
        baseUriDomains: Iterable[str] = (),
        permissions: Iterable[str] = (),
        domain: str | None = None,
        prefersBorder: bool | None = None,
    ) -> None:
        text = _document(html)
        if not isinstance(domain, str | None) or not isinstance(prefersBorder, bool | None):
            raise TypeError("View: domain must be a string, and prefersBorder True or False")
        policy = _policy(
            connectDomains=connectDomains,
            resourceDomains=resourceDomains,
            frameDomains=frameDomains,
            baseUriDomains=baseUriDomains,
        )
        ui = present(
            csp=policy or None,
            permissions=_permissions(permissions) or None,
            domain=domain,
            prefersBorder=prefersBorder,
        )
        # Hosts cache a view by its URI, so a page that differs needs another.
        uri = f"ui://view/{sha256(canonical([text, ui])).hexdigest()[:16]}.html"
        options: ResourceOptions = {
            "name": "view" if isinstance(html, str) else Path(html).name,
            "description": "A page in which a host shows a tool's result.",
            "mimeType": MIME_TYPE,
        }
        if ui:
            options["meta"] = {"ui": ui}
        self._page = declareResource(uri, lambda: text, options)
        self._link: JSON = {"resourceUri": uri}

    def onlyFor(self, audience: Literal["app", "model"]) -> Self:
        """The same view, for a tool that only the page (`"app"`) or only the model may call."""
        if audience not in ("app", "model"):
            raise ValueError(f'View: onlyFor takes "app" or "model", not {audience!r}')
        narrowed = copy(self)
        narrowed._link = self._link | {"visibility": [audience]}
        return narrowed

    def _attachedTo(self, tool: Tool) -> Tool:
        meta = tool.definition.get("_meta", {})
        written = meta.get("ui", {})
        if not isinstance(written, dict) or written.keys() & self._link.keys():
            raise ValueError(f'{tool.handler.label}: view= and the "ui" of meta= clash; drop one')
        definition = tool.definition | {"_meta": meta | {"ui": written | self._link}}
        return attrs.evolve(tool, definition=definition, companions=(*tool.companions, self._page))


def _document(html: str | os.PathLike[str]) -> str:
    if isinstance(html, str):
        if "<" not in html:
            raise ValueError(f"View: {quoted(html)} is not HTML; give a file as a pathlib.Path")
        return html.removeprefix("\ufeff")
    path = Path(html).expanduser().absolute()
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"View: {path} is not in UTF-8 ({error}); save it so") from None
    if "<" not in text:
        raise ValueError(f"View: {path} holds no HTML")
    return text


def _policy(**options: Iterable[str]) -> JSON:
    origins = {name: [_origin(name, it) for it in listed(given)] for name, given in options.items()}
    return {name: each for name, each in origins.items() if each}


def _origin(option: str, given: str) -> str:
    origin = str(given).strip().lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise ValueError(
            f"View: {option} has {quoted(given)}, which is not an origin; give a scheme and a "
            "host with no path, as in https://api.example.com or https://*.example.com"
        )
    return origin


def _permissions(names: Iterable[str]) -> JSON:
    wanted = listed(names)
    for name in wanted:
        if name not in _PERMISSIONS:
            expected = ", ".join(_PERMISSIONS)
            raise ValueError(f"View: permission {name!r} is unknown; expected one of: {expected}")
    return {name: {} for name in wanted}
