"""Tools that do what has broken other servers on Windows."""

import _winapi
import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger

from twisted_mcp import Call, Toolset

tools = Toolset("windows")


def note(text):
    os.write(2, f"<{text}>\n".encode())


@tools.tool
def add(a: int, b: int) -> int:
    return a + b


@tools.tool
def echo(text: str, after: float = 0) -> Deferred[str]:
    return deferLater(reactor, after, lambda: text) if after else text


@tools.tool
def text(size: int) -> str:
    return "x" * size


@tools.tool
def hang() -> Deferred[str]:
    return Deferred(lambda _: note("cancelled"))


@tools.tool
def chatter() -> str:
    print("<print 東京>")
    os.write(1, b"<write>\n")
    _winapi.WriteFile(_winapi.GetStdHandle(_winapi.STD_OUTPUT_HANDLE), b"<handle>\n")
    subprocess.run([sys.executable, "-c", "print('<child>')"], check=True)
    os.system("echo ^<shell^>")
    return "said"


@tools.tool(blocking=True)
def childReads() -> str:
    source = "import sys; print(sys.stdin.buffer.read(), end='')"
    return subprocess.check_output([sys.executable, "-c", source], text=True)


@tools.tool
def touchStdin() -> str:
    """A library's C runtime does this as it loads, and would wait behind a pending read."""
    kind = _winapi.GetFileType(_winapi.GetStdHandle(_winapi.STD_INPUT_HANDLE))
    os.lseek(0, 0, os.SEEK_CUR)
    return "a pipe" if kind == _winapi.FILE_TYPE_PIPE else repr(os.read(0, 10))


@tools.tool
def useNumpy() -> int:
    import numpy

    return int(numpy.arange(5).sum())


@tools.tool
def flood(lines: int) -> str:
    for _ in range(lines):
        Logger().warn("x" * 1000)
    return "logged"


@tools.tool
def stick() -> str:
    time.sleep(600)


@tools.tool
def pid() -> int:
    return os.getpid()


@tools.tool
def effort() -> float:
    return time.process_time()


@tools.tool
def stopTimers() -> None:
    """From now on only input or another thread can make anything happen."""
    run = reactor.runUntilCurrent

    def runWithoutTimers():
        for call in reactor.getDelayedCalls():
            call.cancel()
        run()

    reactor.runUntilCurrent = runWithoutTimers


@tools.tool
def interrupt(name: str) -> None:
    """As a console does it: from a thread of its own, when the reactor has gone to sleep."""
    threading.Timer(0.5, signal.raise_signal, [signal.Signals[name]]).start()


@tools.tool
def startSleeper() -> int:
    """Gives the id of a great-grandchild, whose parent has gone."""
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(600)'], stdout=s.DEVNULL"
    source = f"import subprocess as s, sys; print(s.Popen({sleeper}).pid)"
    return int(subprocess.check_output([sys._base_executable, "-c", source]))


@tools.tool
def arguments() -> list[str]:
    return sys.argv[1:]


@tools.tool
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@tools.tool
def loopName() -> str:
    return type(asyncio.get_running_loop()).__name__


@tools.tool
async def rootPaths(call: Call) -> list[str]:
    return [str(Path.from_uri(root["uri"])) for root in await call.roots()]


@tools.shutdown
def farewell() -> None:
    note("shut down")
