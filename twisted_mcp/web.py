"""Streamable HTTP, in a Site of yours or on a port of its own."""

from ._transport.http.bodies import LimitedRequest
from ._transport.http.resource import MCPResource
from ._transport.http.service import HTTPService

__all__ = ["HTTPService", "LimitedRequest", "MCPResource"]
