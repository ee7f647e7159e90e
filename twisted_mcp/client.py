"""A client for any MCP server: over a child process, an endpoint or HTTP, in either era."""

from ._client.client import Client
from ._client.connecting import connect, spawn
from ._client.errors import BadReply, Disconnected, HTTPFailure, TimedOut, ToolFailed
from ._client.subscriptions import Subscription
from ._client.values import Log, Notice, Progress, Question, Reply

__all__ = [
    "BadReply",
    "Client",
    "Disconnected",
    "HTTPFailure",
    "Log",
    "Notice",
    "Progress",
    "Question",
    "Reply",
    "Subscription",
    "TimedOut",
    "ToolFailed",
    "connect",
    "spawn",
]
