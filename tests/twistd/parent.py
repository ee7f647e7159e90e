"""Tools that start processes. Tests serve copies of this file, under awkward names."""

import multiprocessing
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

from twisted_mcp import Server, Toolset, runStdio
from twisted_mcp._async.internals import asyncioLoopOf

tools = Toolset("parent")


def double(number):
    print("doubling")
    return 2 * number


def say(text):
    for stream in (sys.stdout, sys.stderr, sys.stdout.buffer):
        subprocess.run(["echo", text], stdout=stream, check=True)


@tools.startup
def start():
    say("from a hook")


@tools.tool(blocking=True)
def speak() -> str:
    say("from a tool")
    return "spoken"


@tools.tool(blocking=True)
def work(method: str) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(double, 21).result()


@tools.tool(blocking=True)
def abandon() -> int:
    """End a child the moment that it exists."""
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[20])
    child.start()
    child.terminate()
    child.join()
    return child.exitcode


def inherited(ignored):
    sockets = 0
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            sockets += stat.S_ISSOCK(os.fstat(descriptor).st_mode) and descriptor not in ignored
    isUsual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    return f"{sockets} {isUsual} {signal.set_wakeup_fd(-1)} {len(blocked)}"


@tools.tool(blocking=True)
def inheritance() -> str:
    """What a forked child has of ours. Under test, the protocol is on sockets even for stdio."""
    # An asyncio loop wakes itself through a pair of sockets.
    loop = asyncioLoopOf(sys.modules["twisted.internet.reactor"])
    waking = [loop._ssock.fileno(), loop._csock.fileno()] if loop else []
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(inherited, waking).result()


if __name__ == "__main__":
    runStdio(Server(tools))
