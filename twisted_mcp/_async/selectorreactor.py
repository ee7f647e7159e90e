"""`--reactor=mcp-asyncio`: the asyncio reactor, on a loop that it can use.

Twisted's own `--reactor=asyncio` takes the default loop, and on Windows it then refuses that loop.
"""

import asyncio
import selectors

from twisted.internet import asyncioreactor

from .._platform import MACOS, WINDOWS


def install(forStdio: bool = False) -> None:
    # The default on macOS is kqueue, which fails if stdin is /dev/null, a file or a FIFO.
    needsSelect = WINDOWS or (MACOS and forStdio)
    loop = (
        asyncio.SelectorEventLoop(selectors.SelectSelector())
        if needsSelect
        else asyncio.new_event_loop()
    )
    asyncio.set_event_loop(loop)
    asyncioreactor.install(loop)
