"""The toolset that stands in front of another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._toolset.interface import ToolsetLike
from .._toolset.toolset import Toolset, registryOf
from .gate import Gate


class Shaped(Toolset):
    """`toolset`, with its tools changed. Its prompts and resources stay as they are.

    `overrides` has, by a tool's own name, any of `name`, `description`, `arguments`, `scopes` and
    `approve`. With `readOnly`, a tool is offered only if it says that it only reads. If `pinned`,
    a tool that is new or has changed since the first list is withheld until `pin` accepts it.
    Pins are kept in the server's `state`, under the toolset's name.
    """

    def __init__(
        self,
        toolset: Toolset | ToolsetLike,
        *,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
        readOnly: bool = False,
        pinned: bool = False,
    ) -> None:
        inner = registryOf(toolset)
        super().__init__(inner.name, scopes=list(inner.scopes))
        self._registry.cacheHints = inner.cacheHints
        self._gate = Gate(inner, self._registry, overrides, readOnly, pinned)

    def withheld(self) -> dict[str, str]:
        """For each tool that waits to be pinned, how it differs. Call it while this is served."""
        return self._gate.withheld()

    def pin(self, differences: Mapping[str, str]) -> None:
        """Accept tools, as `withheld` gave them. Raises `ValueError` if one has changed since."""
        self._gate.pin(differences)

    def __get__(self, instance: object, owner: type | None = None) -> Shaped:
        # An instance's copy would not follow the pins.
        return self


def rehearse(shaped: Shaped) -> None:
    """Have it store nothing by itself, since it is only being tried."""
    shaped._gate.rehearse()
