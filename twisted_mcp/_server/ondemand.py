"""The extensions that a server has only because a toolset needs them."""

from collections.abc import Callable
from typing import Any

from .._toolset.registry import Registry

Make = Callable[[Any], Any]


class OnDemand:
    """Has each extension that a toolset asks for plugged in once, even if it is mounted late."""

    def __init__(self, plug: Callable[[Make], None]) -> None:
        self._plug = plug
        self._plugged: set[Make] = set()

    def plugFor(self, toolset: Registry) -> None:
        for member in toolset.family():
            for make in member.extensions:
                if make not in self._plugged:
                    self._plugged.add(make)
                    self._plug(make)

    def mounted(self, parent: Registry, child: Registry, namePrefix: str) -> None:
        self.plugFor(child)

    def unmounted(self, child: Registry) -> None:
        """The extension stays, with nothing to serve, since clients may still use its methods."""
