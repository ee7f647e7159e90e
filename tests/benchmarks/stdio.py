"""Calls over stdio. Requests are made before the clock starts, and checked after it stops."""

import json
import os
import select
from itertools import count
from statistics import median
from time import perf_counter

from tests.support.wire import callLine, textOf

from .contenders import BARE, EVERYONE, MCP, TYPESCRIPT, ZEROMCP, residentBytes, started
from .figures import Figure, Target, expect

CONTENDERS = EVERYONE
ROUNDS = 5
FIGURES = {
    "pipelined": Figure(
        "pipelined add(a, b), calls a second",
        [Target(40, MCP), Target(2.5, TYPESCRIPT), Target(0.45, BARE)],
        higherIsBetter=True,
    ),
    "roundTrip": Figure("median round trip, µs", [Target(1, TYPESCRIPT), Target(1.3, BARE)]),
    "launch": Figure("launch to first answer, ms", [Target(1.4, BARE), Target(1, TYPESCRIPT)]),
    "memory": Figure("memory after one call, MB", [Target(1.2, BARE)]),
    "sleeps": Figure("1,000 concurrent 0.2 s sleeps, ms", [Target(1, TYPESCRIPT)]),
    "rows": Figure("a result of 10,000 rows, ms", [Target(0.4, MCP), Target(1, TYPESCRIPT)]),
    "tagged": Figure("30,000 tagged objects in, ms", [Target(0.4, MCP), Target(1.3, TYPESCRIPT)]),
    "string": Figure("a 3 MB string argument, ms", [Target(1, MCP)]),
}
_PATIENCE = 60


class Driver:
    def __init__(self, process):
        self._input, self._output = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._input, False)
        self._ids = count()

    def time(self, tool, calls):
        """The seconds until all are answered, and their results in the order of `calls`."""
        ids = [next(self._ids) for _ in calls]
        lines = [callLine(id, tool, **call) for id, call in zip(ids, calls, strict=True)]
        unsent, chunks, missing = memoryview(b"".join(lines)), [], len(calls)
        began = perf_counter()
        unsent = unsent[os.write(self._input, unsent) :]
        while missing:
            writing = [self._input] if unsent else []
            readable, writable, _ = select.select([self._output], writing, [], _PATIENCE)
            if writable:
                unsent = unsent[os.write(self._input, unsent) :]
            elif not readable:
                raise TimeoutError(f"{missing} calls of {tool} got no answer")
            if readable:
                chunks.append(os.read(self._output, 2**16))
                if not chunks[-1]:
                    raise EOFError(f"the server exited during {tool}")
                missing -= chunks[-1].count(b"\n")
        seconds = perf_counter() - began
        replies = {reply["id"]: reply for reply in map(json.loads, b"".join(chunks).splitlines())}
        return seconds, [replies[id]["result"] for id in ids]

    def typical(self, tool, calls, wanted, budget, least=3):
        """The median seconds that `calls` take, repeated for about `budget` seconds."""
        times, deadline = [], perf_counter() + budget
        while len(times) < least or perf_counter() < deadline:
            seconds, results = self.time(tool, calls)
            expect([_valueOf(result) for result in results], wanted)
            times.append(seconds)
        return median(times)


def _valueOf(result):
    return (
        result["structuredContent"]["result"] if "structuredContent" in result else textOf(result)
    )


def _launch(name):
    """The seconds to the first answer, and the bytes in use then."""
    began = perf_counter()
    with started(name) as (process, _):
        Driver(process).typical("add", [{"a": 2, "b": 3}], [5], 0, least=1)
        return perf_counter() - began, residentBytes(process)


def warm(name):
    """Compile its bytecode, and get its files into the page cache."""
    _launch(name)


def measure(name, quick):
    budget = 0 if quick else 0.4
    sums = [{"a": n, "b": 1} for n in range(1000)], list(range(1, 1001))
    rows = [{"id": n, "name": f"row {n}", "score": n + 0.5} for n in range(10_000)]
    # Several, since one launch can differ from the next by a third.
    launches = [_launch(name) for _ in range(1 if quick else 5)]
    launch, memory = map(median, zip(*launches, strict=True))
    with started(name) as (process, _):
        typical = Driver(process).typical
        # Unmeasured, so that a just-in-time compiler has done its work.
        typical("add", *sums, 2 * budget, least=1)
        figures = {
            "launch": launch * 1e3,
            "memory": memory / 1e6,
            "pipelined": 1000 / typical("add", *sums, budget, least=1),
            "roundTrip": typical("add", [{"a": 2, "b": 3}], [5], budget, least=100) * 1e6,
            "sleeps": typical("sleep", [{"seconds": 0.2}] * 1000, ["slept"] * 1000, budget, 1)
            * 1e3,
            "rows": typical("rows", [{"count": len(rows)}], [rows], budget / 2) * 1e3,
            "string": typical("length", [{"text": "x" * 3 * 10**6}], [3 * 10**6], budget / 2) * 1e3,
        }
        # The others cannot make objects of a union's members.
        if name not in (BARE, ZEROMCP):
            shapes = [{"kind": "circle", "radius": 1.5}, {"kind": "square", "side": 2.5}] * 15_000
            figures["tagged"] = typical("tally", [{"shapes": shapes}], [30_000], budget) * 1e3
        return figures
