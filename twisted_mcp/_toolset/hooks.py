"""Start-up and shut-down hooks."""

from typing import Any

import attrs

from .depends import Lifespan, isManager
from .handler import Function, Handler
from .signature import Signature, nameOf


def declareHook(kind: str, function: Function, options: dict[str, Any]) -> Handler:
    """`kind` is "start-up" or "shut-down"."""
    label = f'{kind} hook "{nameOf(function) or type(function).__name__}"'
    isStart = kind == "start-up"
    if isStart and isManager(function) and (not callable(function) or hasattr(function, "gen")):
        return Handler(lambda: Lifespan(function), label, **options)
    signature = Signature(function, label, isForClient=not isStart)
    handler = signature.handler(**options)
    needed = signature.names if isStart else signature.parameters().required
    if needed or handler.callParameter or signature.dependencies:
        raise TypeError(f"{label}: it must take no arguments")
    return attrs.evolve(handler, function=_marking(handler.function)) if isStart else handler


def _marking(function: Function) -> Function:
    """Or a generator that it gives would be read to its end, as that of any other handler is."""

    def call(*arguments: Any) -> Any:
        given = function(*arguments)
        return Lifespan(given) if isManager(given) else given

    return call
