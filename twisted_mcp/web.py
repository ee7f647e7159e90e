"""Streamable HTTP, in a Site of yours or on a port of its own."""

from ._http.limited import LimitedRequest
from ._http.resource import MCPResource
from ._http.service import HTTPService

__all__ = ["HTTPService", "LimitedRequest", "MCPResource"]
