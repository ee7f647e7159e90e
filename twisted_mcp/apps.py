"""MCP Apps: a tool's result as a page that the host shows in the conversation."""

from ._extensions.apps.protocol import showsViews
from ._extensions.apps.view import View

__all__ = ["View", "showsViews"]
