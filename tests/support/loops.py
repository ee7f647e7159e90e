"""Running the official client, which needs asyncio."""

import asyncio
from concurrent.futures import ThreadPoolExecutor


def runAsyncio(coroutine, timeout=120):
    """In a thread, since under the asyncio reactor this one has a running loop already."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(coroutine, timeout)).result()
