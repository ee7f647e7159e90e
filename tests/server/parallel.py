"""Handlers that need real threads or a real event loop."""

import asyncio
import sys
import threading
import time
from collections.abc import Iterator

from twisted.internet import reactor
from twisted.internet.task import deferLater
from zope.interface import implementer

from twisted_mcp import Call, Toolset
from twisted_mcp.interfaces import IToolset

tools = Toolset()
meeting = threading.Barrier(3)
events = []


def onMainThread():
    return threading.current_thread() is threading.main_thread()


@tools.tool
def history() -> list[str]:
    return events


@tools.tool(blocking=True)
def meet() -> bool:
    meeting.wait(60)
    return onMainThread()


@tools.tool(blocking=True, name="hurried", timeout=0.05)
@tools.tool(blocking=True)
def spin(name: str, call: Call) -> None:
    events.append(f"{name} began")
    call.progress(0)
    while not call.cancelled:
        time.sleep(0.005)
    call.progress(1)
    events.append(f"{name} stopped")


@tools.tool(blocking=True)
def fetch(size: int) -> str:
    time.sleep(0.01)
    return "x" * size


@tools.tool(blocking=True)
def generate() -> Iterator[bool]:
    yield onMainThread()


@tools.tool(blocking=True)
def chatter(call: Call) -> None:
    for number in range(500):
        call.log(number)


@tools.tool(blocking=True)
def churn() -> None:
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for number in range(500):
        tools.tool(onMainThread, name=f"t{number}")
    for number in range(500):
        tools.remove(tool=f"t{number}")
    sys.setswitchinterval(interval)


@implementer(IToolset)
class Provider:
    def start(self, notifier):
        self.notifier = notifier

    def definitions(self):
        events.append(f"defined on the main thread: {onMainThread()}")
        return {}

    def handle(self, method, name, arguments, call):
        pass

    def stop(self):
        pass


provider = Provider()
tools.mount(provider)


@tools.tool(blocking=True)
def reload() -> None:
    events.clear()
    provider.notifier.notifyToolsChanged()


@tools.tool(asyncio=True, timeout=0.05)
async def oversleep() -> None:
    try:
        await asyncio.sleep(600)
    finally:
        events.append("woken")


@tools.tool(asyncio=True)
async def leave() -> None:
    sys.exit()


@tools.tool(asyncio=True)
async def interview(call: Call) -> list[str]:
    await asyncio.sleep(0)
    return await asyncio.gather(call.ask("?", str, key="a"), call.ask("?", str, key="b"))


@tools.tool(asyncio=True)
def handDeferred():
    return deferLater(reactor, 0, lambda: "fired")


@tools.tool(asyncio=True)
async def awaitDeferred():
    return await deferLater(reactor, 0, lambda: "fired")


@tools.tool
async def needsTask():
    async with asyncio.timeout(1):
        pass


@tools.tool(blocking=True)
async def confirm(call: Call) -> None:
    await call.ask("Sure?")
