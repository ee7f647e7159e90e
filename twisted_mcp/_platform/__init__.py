"""Where Linux, macOS and Windows differ, with one module for each job.

A module gives the same names on each, so its callers need not ask where they are. `win32` has the
calls that Python does not wrap. `batch` and `filenames` are rules about text, which run anywhere.

Nothing here may know of MCP or of Twisted. What needs a reactor is beside its user: pipes on
threads in `_async/threadpipes.py`, and the log's in `_async/outlets.py`.
"""

import sys

MACOS = sys.platform == "darwin"
WINDOWS = sys.platform == "win32"
# What follows `--reactor` to run asyncio code. `_async/selectorreactor.py` says why they differ.
ASYNCIO_REACTOR = "mcp-asyncio" if WINDOWS else "asyncio"
