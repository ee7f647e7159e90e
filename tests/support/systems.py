"""For the tests of logic, which also run on Windows."""

from unittest import skipIf

from twisted_mcp._platform import ASYNCIO_REACTOR, WINDOWS

ASYNCIO_FLAG = f"--reactor={ASYNCIO_REACTOR}"


def notOnWindows(reason):
    """Skip a test that needs what Windows, or Wine, does not have."""
    return skipIf(WINDOWS, reason)
