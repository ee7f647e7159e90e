"""The Model Context Protocol, native to Twisted."""

from ._app.listeners import ListenService
from ._app.server import Server
from ._app.stdio import StdioService, runStdio
from ._lines.protocol import MessageProtocol
from ._schema.constraints import Header
from ._server.middleware import RateLimit, Request
from ._streams.protocol import Connection
from ._toolset.call import Call
from ._toolset.caller import Caller
from ._toolset.errors import ToolError, Unanswered
from ._toolset.toolset import Toolset
from ._visibility.telemetry import Telemetry
from ._wire.content import Audio, Embedded, Image, Link, Message, Result, Text
from ._wire.errors import ProtocolError

__all__ = [
    "Audio",
    "Call",
    "Caller",
    "Connection",
    "Embedded",
    "Header",
    "Image",
    "Link",
    "ListenService",
    "Message",
    "MessageProtocol",
    "ProtocolError",
    "RateLimit",
    "Request",
    "Result",
    "Server",
    "StdioService",
    "Telemetry",
    "Text",
    "ToolError",
    "Toolset",
    "Unanswered",
    "runStdio",
]
