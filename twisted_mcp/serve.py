"""Makes a console script of a module that has a toolset, in one line of pyproject.toml:

    [project.scripts]
    shop-mcp = "twisted_mcp.serve:shop_mcp.server"

The script starts here and not in that module, so that what the module prints while it is imported
stays off the wire, and the reactor can still be chosen.
"""

from typing import NoReturn

from ._command import main as _main

__all__: list[str] = []


class _Module:
    """Collects the parts of a dotted name, which an installer looks up one by one."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, part: str) -> "_Module":
        return _Module(f"{self.__name}.{_checked(part)}")

    def __call__(self) -> NoReturn:
        _main.script(self.__name)


def _checked(part: str) -> str:
    if part.startswith("__"):
        raise AttributeError(part)
    return part


def __getattr__(name: str) -> _Module:
    return _Module(_checked(name))
