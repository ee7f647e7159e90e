"""`--reactor=mcp-asyncio`: the asyncio reactor, on a loop that it can use.

Twisted's own `--reactor=asyncio` takes the default loop, and on Windows it then refuses that loop.
"""

import asyncio

from twisted.internet import asyncioreactor

from .._platform import WINDOWS


def install() -> None:
    loop = asyncio.SelectorEventLoop() if WINDOWS else asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    asyncioreactor.install(loop)
