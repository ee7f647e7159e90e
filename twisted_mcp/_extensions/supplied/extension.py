"""An application's extensions, as the core sees them."""

import re
from collections.abc import Sequence
from functools import partial
from inspect import isawaitable
from typing import Any

from zope.interface.verify import verifyObject

from ..._schema.compiler import ANYTHING
from ..._server.extensions import Extension
from ..._server.host import ExtensionHost
from ..._server.requests.exchange import Outcome
from ..._server.requests.methodtable import Era, Method
from ..._server.requests.request import ClientRequest
from ..._toolset.caller import scopeSet
from ..._toolset.notices import ServerNotice
from ..._wire.codec import JSON, encode
from ..._wire.messages import isReserved
from ...interfaces import ExtensionLike, IExtension
from .method import MethodEntry, argumentsOf, entryOf

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9.-]*/[A-Za-z0-9][A-Za-z0-9_.-]*")


def supplied(host: ExtensionHost, providers: Sequence[ExtensionLike]) -> list[Extension]:
    """Raises for a provider that is incomplete, or that clashes with another."""
    extensions: dict[str, Supplied] = {}
    for provider in providers:
        extension = Supplied(host, provider)
        if extensions.setdefault(extension.identifier, extension) is not extension:
            raise ValueError(f"{extension.label} is given twice")
        host.offerTopic(extension.identifier)
    entries = [entry for each in extensions.values() for entry in each.entries]
    host.declare(MethodEntry.kind, entries)
    return list(extensions.values())


class Supplied(Extension):
    """One `IExtension`, for one life of a server. Its identifier is the topic of its notices."""

    def __init__(self, host: ExtensionHost, provider: ExtensionLike) -> None:
        verifyObject(IExtension, provider)
        self._host = host
        self._provider = provider
        self.identifier = provider.identifier()
        self.label = f'the extension "{self.identifier}"'
        if not _IDENTIFIER.fullmatch(self.identifier):
            raise ValueError(
                f"{self.label}: its identifier needs your domain, as in com.example/locks"
            )
        self._capability = _object(provider.capability(), f"the capability of {self.label}")
        self.entries = [entryOf(method) for method in provider.methods()]
        self._hasStarted = False

    def capabilities(self, era: Era) -> JSON:
        return {self.identifier: self._capability}

    def methods(self) -> list[Method]:
        return [Method(entry.key, partial(self._answer, entry)) for entry in self.entries]

    async def start(self) -> None:
        await _finished(self._provider.start(self._notify))
        self._hasStarted = True

    async def stop(self) -> None:
        if self._hasStarted:
            await _finished(self._provider.stop())

    def _answer(self, entry: MethodEntry, request: ClientRequest) -> Outcome:
        return self._host.invoke(request, entry, argumentsOf(request.params))

    def _notify(self, method: str, params: Any = None, *, scopes: Sequence[str] = ()) -> None:
        name = method.removeprefix("notifications/")
        if name == method or "/" not in name or isReserved(name):
            raise ValueError(
                f"{method!r} must be named like notifications/locks/released, with a prefix of "
                "your own"
            )
        text = encode(_object(params, f"the parameters of {method}")).decode()
        self._host.notify(ServerNotice(method, None, scopeSet(scopes), self.identifier, text))


def _object(value: Any, what: str) -> JSON:
    dumped = {} if value is None else ANYTHING.dump(value)
    if not isinstance(dumped, dict):
        raise TypeError(f"{what} must be a dict or have fields, not {value!r}")
    if not isinstance(dumped.get("_meta", {}), dict):
        raise TypeError(f"{what} must have a dict as _meta, not {dumped['_meta']!r}")
    return dumped


async def _finished(outcome: Any) -> None:
    if isawaitable(outcome):
        await outcome
