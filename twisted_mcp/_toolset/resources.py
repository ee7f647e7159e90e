"""Resources, at fixed URIs and behind templates."""

from typing import Any, Self

import attrs

from .._schema.compiler import ANYTHING, shapeOf
from .._schema.shape import Mismatch, Shape
from .._schema.templates import Template, escapesFolder
from .._wire.blocks import Audio, Embedded, Image, Link, Text
from .._wire.codec import JSON, copied, encode
from .._wire.content import Content, block
from .._wire.errors import ResourceNotFound
from .._wire.messages import RESOURCES_CHANGED, present
from .entry import (
    Entry,
    ResourceOptions,
    cacheHints,
    checkOptions,
    commonFields,
    companion,
    completersOf,
)
from .handler import Function, Handler
from .invoker import FunctionInvoker
from .outputs import mentionsContent
from .portedvalues import resourceValue
from .porting import mentionsResult
from .signature import Signature, nameOf


@attrs.frozen(eq=False)
class ResourceInvoker(FunctionInvoker):
    """Gives a function the variables of a URI, and makes contents of what it returns."""

    mimeType: str | None
    shape: Shape = ANYTHING
    cacheHints: JSON = cacheHints(0, "private")
    # The variables that may hold a path that leads out of a folder.
    unchecked: frozenset[str] = frozenset()
    # The `_meta` of its definition. Some hosts look for that there, and others on the contents.
    meta: JSON | None = None

    def prepare(self, arguments: JSON, params: JSON, ignoreExtras: bool) -> dict[str, Any]:
        for name, value in arguments.items():
            if name not in self.unchecked and escapesFolder(value):
                raise Mismatch([((name,), 'must not hold "..", a NUL or an absolute path')])
        return self.parameters.loadMembers(arguments)

    def present(self, value: Any, target: str) -> JSON:
        if value is None:
            raise ResourceNotFound(target)
        value = resourceValue(value, target)
        several = isinstance(value, list | tuple) and any(isinstance(v, Content) for v in value)
        contents = [self._contents(item, target) for item in (value if several else [value])]
        return {"contents": contents, **self.cacheHints}

    def _contents(self, value: Any, uri: str) -> JSON:
        contents = self._embed(value, uri)._contents()
        meta = ANYTHING.dump(value.meta) if isinstance(value, Content) else None
        if self.meta and contents["uri"] == uri:
            meta = copied(self.meta) | (meta or {})
        return contents | present(_meta=meta)

    def _embed(self, value: Any, uri: str) -> Embedded:
        declared = self.mimeType
        if isinstance(value, Embedded):
            return value
        if isinstance(value, Image | Audio):
            return Embedded(uri, value.data, value.mimeType)
        if isinstance(value, Text):
            return Embedded(uri, value.text, declared or "text/plain")
        if isinstance(value, Content):
            raise Mismatch.of("must be what the resource holds, not a link")
        if (
            isinstance(value, bytes | bytearray)
            and self.shape.exact is not str
            and str in self.shape.kinds
        ):
            return Embedded(uri, bytes(value), declared or "application/octet-stream")
        dumped = self.shape.dump(value)
        if isinstance(value, str):
            return Embedded(uri, dumped, declared or "text/plain")
        return Embedded(uri, encode(dumped).decode(), declared or "application/json")


@attrs.frozen(kw_only=True, eq=False)
class Resource(Entry):
    """An entry that is read at one URI."""

    kind = "resources"
    changeNotice = RESOURCES_CHANGED

    def prefixed(self, prefix: str) -> Self:
        # Results link to a resource by its URI, so a mount must not change that.
        return self

    def guarded(self, scopes: frozenset[str]) -> Self:
        entry, invoker = super().guarded(scopes), self.invoker
        if entry is self or not isinstance(invoker, ResourceInvoker):
            return entry
        hints = invoker.cacheHints | {"cacheScope": "private"}
        return attrs.evolve(entry, invoker=attrs.evolve(invoker, cacheHints=hints))


@attrs.frozen(kw_only=True, eq=False)
class ResourceTemplate(Resource):
    """An entry that is read at any URI that matches, and may have a `listing` of those URIs."""

    kind = "resourceTemplates"

    template: Template
    listing: Handler | None = None

    def handlers(self) -> list[Handler]:
        return super().handlers() + ([self.listing] if self.listing else [])

    def boundTo(self, instance: object) -> Self:
        listing = self.listing and self.listing.boundTo(instance)
        return attrs.evolve(super().boundTo(instance), listing=listing)


def declareResource(uri: str, function: Function, options: ResourceOptions) -> Resource:
    label = f'resource "{uri}"'
    signature = Signature(function, label)
    checkOptions(options, ResourceOptions, label)
    parameters = signature.parameters()
    try:
        template = Template(uri, {name: it.shape.kinds for name, it in parameters.fields.items()})
        hints = cacheHints(options.get("ttl", 0), options.get("cacheScope", "private"))
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    for name in set(template.variables) - set(parameters.fields):
        raise TypeError(f'{label}: the function has no parameter "{name}"')
    for name, field in parameters.fields.items():
        if field.required and name not in template.path:
            raise TypeError(
                f'{label}: parameter "{name}" is not in the path, so it needs a default'
            )
    result = signature.result()
    with signature.blame("its return type"):
        isContent = mentionsContent(result) or mentionsResult(result)
        shape = ANYTHING if isContent else shapeOf(result, output=True).withoutNull()
    common = commonFields(
        signature,
        options.get("name", nameOf(function)),
        options,
        **{"uriTemplate" if template.variables else "uri": uri},
        mimeType=options.get("mimeType", _mimeType(shape)),
        size=options.get("size"),
        annotations=ANYTHING.dump(options.get("annotations")),
    )
    if common["scopes"]:
        hints["cacheScope"] = "private"
    unchecked = frozenset(options.get("unchecked", ()))
    mimeType, meta = common["definition"].get("mimeType"), common["definition"].get("_meta")
    common |= {
        "key": uri,
        "invoker": ResourceInvoker(parameters, mimeType, shape, hints, unchecked, meta),
    }
    main = common["handler"]
    completers = completersOf(options.get("complete", {}), parameters, main)
    if not template.variables:
        if "listing" in options:
            raise TypeError(f"{label}: only a template can have a listing")
        return Resource(**common)
    listing = None
    if "listing" in options:
        listing, names = companion(options["listing"], f"listing of {label}", main)
        if names:
            raise TypeError(f"{listing.label}: it may take a Call, and nothing else")
    if not unchecked <= set(template.variables):
        raise ValueError(f"{label}: unchecked must be a list of the template's variables")
    return ResourceTemplate(template=template, listing=listing, completers=completers, **common)


def _mimeType(shape: Shape) -> str | None:
    if shape.exact is str:
        return "text/plain"
    return None if str in shape.kinds else "application/json"


def listed(item: JSON | Link | str) -> JSON:
    """An item of a page of resources, which a template's listing may have given."""
    if isinstance(item, dict):
        return item
    link: JSON = ANYTHING.dump(block(item if isinstance(item, Link) else Link(item)))
    del link["type"]
    return link
