"""Tools that misbehave in the ways that real ones do."""

import os
import re
import subprocess
import sys
import time

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall, deferLater
from twisted.internet.threads import deferToThread

from twisted_mcp import Toolset
from twisted_mcp._streams import watchdog

tools = Toolset("unruly")


def note(text):
    os.write(2, f"<{text}>\n".encode())


@tools.tool
def add(a: int, b: int) -> int:
    return a + b


@tools.tool
def text(size: int, after: float = 0) -> Deferred[str]:
    return deferLater(reactor, after, lambda: "x" * size) if after else "x" * size


@tools.tool
async def textWhileStopping(size: int) -> str:
    stopping = Deferred()
    reactor.addSystemEventTrigger("before", "shutdown", stopping.callback, None)
    await stopping
    return await text(size, after=0.1)


@tools.tool
def hang() -> Deferred[str]:
    return Deferred(lambda _: note("cancelled"))


@tools.tool
def chatter() -> str:
    print("<print>")
    os.write(1, b"<write>\n")
    sys.stdout.buffer.write(b"<buffer>\n")
    sys.stdout.flush()
    subprocess.run(["echo", "<child>"], check=True)
    subprocess.run(["echo", "<given>"], stdout=sys.stdout, stderr=sys.stderr, check=True)
    return "said"


@tools.tool(blocking=True)
def cat() -> str:
    return repr(subprocess.run(["cat"], stdout=subprocess.PIPE, check=True).stdout)


@tools.tool(blocking=True)
def inThread() -> str:
    return "ran"


@tools.tool(blocking=True)
def stickOurThread() -> str:
    time.sleep(600)


@tools.tool
def stickReactorThread() -> str:
    deferToThread(time.sleep, 600)
    LoopingCall(lambda: None).start(0.05)
    return "stuck"


@tools.tool
def stickReactor() -> str:
    note("sticking")
    time.sleep(600)


@tools.tool
def backtrack() -> str:
    note("sticking")
    return str(re.match("(a+)+b", "a" * 100))


@tools.tool
def widenMargins() -> None:
    """So that a pause of the machine cannot bring the watchdog's last resort before its words."""
    watchdog._LAST_RESORT_SECONDS, watchdog._LOOK_SECONDS = 10, 3


@tools.tool(timeout=1)
def overdue() -> Deferred[str]:
    return Deferred()


@tools.tool
def setClockBack() -> None:
    """For this process alone."""
    real = time.time
    time.time = reactor.seconds = lambda: real() - 3600


@tools.tool
def leave() -> str:
    sys.exit(3)


@tools.tool
def reactorName() -> str:
    return type(reactor).__name__


@tools.tool
def modules() -> list[str]:
    return list(sys.modules)


@tools.tool
def stderrBlocks() -> bool:
    return os.get_blocking(2)


@tools.shutdown
def farewell() -> None:
    note("shut down")
