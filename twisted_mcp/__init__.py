"""The Model Context Protocol, native to Twisted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._app.listeners import ListenService
    from ._app.server import Server
    from ._app.stdio import StdioService, runStdio
    from ._extensions.supplied.method import ExtensionMethod
    from ._lines.protocol import MessageProtocol
    from ._schema.constraints import Header
    from ._server.dispatch.middleware import Proceed, Request
    from ._server.dispatch.ratelimit import RateLimit
    from ._streams.connections import Connection
    from ._toolset.call import Call
    from ._toolset.caller import Caller
    from ._toolset.depends import Depends
    from ._toolset.errors import Unanswered
    from ._toolset.tools import ToolOptions
    from ._toolset.toolset import Toolset
    from ._visibility.telemetry import Telemetry
    from ._wire.blocks import Audio, Embedded, Image, Link, Message, Text
    from ._wire.codec import JSON
    from ._wire.content import Content, Result
    from ._wire.errors import ProtocolError, ToolError

from ._wire.revisions import LIBRARY_VERSION as __version__

__all__ = [
    "JSON",
    "Audio",
    "Call",
    "Caller",
    "Connection",
    "Content",
    "Depends",
    "Embedded",
    "ExtensionMethod",
    "Header",
    "Image",
    "Link",
    "ListenService",
    "Message",
    "MessageProtocol",
    "Proceed",
    "ProtocolError",
    "RateLimit",
    "Request",
    "Result",
    "Server",
    "StdioService",
    "Telemetry",
    "Text",
    "ToolError",
    "ToolOptions",
    "Toolset",
    "Unanswered",
    "__version__",
    "runStdio",
]

# Each is imported on first use, so that a program that is only a client loads no server.
_HOMES = {
    "_app.listeners": ("ListenService",),
    "_app.server": ("Server",),
    "_app.stdio": ("StdioService", "runStdio"),
    "_extensions.supplied.method": ("ExtensionMethod",),
    "_lines.protocol": ("MessageProtocol",),
    "_schema.constraints": ("Header",),
    "_server.dispatch.middleware": ("Proceed", "Request"),
    "_server.dispatch.ratelimit": ("RateLimit",),
    "_streams.connections": ("Connection",),
    "_toolset.call": ("Call",),
    "_toolset.caller": ("Caller",),
    "_toolset.depends": ("Depends",),
    "_toolset.errors": ("Unanswered",),
    "_toolset.tools": ("ToolOptions",),
    "_toolset.toolset": ("Toolset",),
    "_visibility.telemetry": ("Telemetry",),
    "_wire.blocks": ("Audio", "Embedded", "Image", "Link", "Message", "Text"),
    "_wire.codec": ("JSON",),
    "_wire.content": ("Content", "Result"),
    "_wire.errors": ("ProtocolError", "ToolError"),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f".{home}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
