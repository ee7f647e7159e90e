"""The options that a toolset gives to its handlers."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from .handler import Function, checkTimeout
from .signature import sourceOf


class Defaults(msgspec.Struct, frozen=True):
    """Where handlers run and for how long, unless they say.

    Given both places, an `async def` runs as an asyncio task, and a plain function in a thread.
    """

    timeout: float | None = None
    blocking: bool = False
    asyncio: bool = False

    def __post_init__(self) -> None:
        checkTimeout(self.timeout, "Toolset")

    def forHandler(self, function: Function, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"timeout": self.timeout, **self.forHook(function, options)}

    def forHook(self, function: Function, options: Mapping[str, Any]) -> dict[str, Any]:
        blocking, asyncio = self.blocking, self.asyncio
        if blocking and asyncio:
            asyncio = _isAsync(function)
            blocking = not asyncio
        place = {
            "blocking": blocking and not options.get("asyncio"),
            "asyncio": asyncio and not options.get("blocking"),
        }
        return {**place, **options}


def _isAsync(function: Function) -> bool:
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, sourceOf(function))
    )
