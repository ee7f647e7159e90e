"""Testing toolsets through the real client, codec and server, in memory and with no reactor."""

from ._testing.kit import MemoryClient, connect

__all__ = ["MemoryClient", "connect"]
