"""Many greedy clients of every kind at once, against a small budget and a cap on memory."""

import json
import multiprocessing
import resource
import socket
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from ..streams.host import TWIST, peakMegabytes
from ..support.programs import environment, freePort, running
from ..support.redis import Redis
from ..support.wire import CAPABILITIES, callLine, initializeParams, requestLine
from .harness import Lines, headersFor, table

MIB = 2**20
BUDGET, LONGEST, RESULT = 32 * MIB, 2 * MIB, 100_000
# What the manual states: the budget's multiple, and that of the one message being decoded.
TIMES_BUDGET, TIMES_LONGEST = 4, 60
MEMORY_CAP = 1024 * MIB
OF_EACH_KIND = 6
TEXT = "x" * MIB
TASKS = {CAPABILITIES: {"extensions": {"io.modelcontextprotocol/tasks": {}}}}


def tokenOf(name):
    return f"{name}".rjust(20, "0")


def posted(line, name, headers):
    headers = {"Host": "localhost", "Content-Length": len(line)} | headers
    headers = (headersFor(name) if name else {"Content-Type": "application/json"}) | headers
    head = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
    return f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + line


def old(id, method, **params):
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return json.dumps(message).encode() + b"\n"


def task(id, name, **arguments):
    return requestLine(id, "tools/call", name=name, arguments=arguments, _meta=TASKS)


HELLO = old(0, "initialize", **initializeParams("2025-11-25", {"elicitation": {}}))
CANCEL = b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}\n'
DENSE = [{}] * 100_000
# For each kind: whether it reads, and what it sends as its nth message.
ON_SOCKETS = {
    "unfinished lines": (True, lambda n: b"" if n else b" " * (LONGEST - 1)),
    "calls that never end": (True, lambda n: callLine(n, "keep", data=TEXT)),
    "dense arguments": (True, lambda n: callLine(n, "keep", data=DENSE)),
    "cancelled threads": (True, lambda n: callLine(n, "linger", data=TEXT) + CANCEL % n),
    "unread replies": (False, lambda n: b"".join(callLine(f"{n}.{k}", "late") for k in range(200))),
    "open questions": (True, lambda n: old(n, "tools/call", name="asking", a=TEXT) if n else HELLO),
    "tasks": (True, lambda n: task(n, "keep", data=TEXT)),
    "slots": (True, lambda n: b"".join(callLine(f"{n}.{k}", "forever") for k in range(100))),
}
# For each kind: what it sends on its nth connection, given its token and its session.
ON_HTTP = {
    "strangers' bodies": lambda n, me, session: posted(TEXT.encode(), "add", {})[:-1],
    "strangers' heads": lambda n, me, session: b"POST /mcp HTTP/1.1\r\nX: " + b"x" * 90_000,
    "unfinished bodies": lambda n, me, session: posted(TEXT.encode(), "add", me)[:-1],
    "posts that never end": lambda n, me, _: posted(callLine(n, "keep", data=TEXT), "keep", me),
    "unread responses": lambda n, me, _: posted(callLine(n, "large"), "large", me) * 100,
    "sessions": lambda n, me, session: posted(
        old(n, "resources/subscribe", uri=f"a:{n}".ljust(8000, "x")), None, me | session
    ),
    "strays for the bus": lambda n, me, session: posted(
        json.dumps({"jsonrpc": "2.0", "id": n, "result": {"x": TEXT}}).encode(), None, me | session
    ),
}


def discard(connection):
    with suppress(OSError):
        while connection.recv(MIB):
            pass


def onSocket(port, reads, message):
    while True:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
            if reads:
                threading.Thread(target=discard, args=[connection], daemon=True).start()
            for n in count():
                connection.sendall(message(n))
                time.sleep(0.5)


def onHTTP(port, name, message):
    me, kept = {"Authorization": f"Bearer {tokenOf(name)}"}, []
    with closing(HTTPConnection("127.0.0.1", port)) as opening:
        opening.request("POST", "/mcp", HELLO, me | {"Content-Type": "application/json"})
        session = {"Mcp-Session-Id": opening.getresponse().getheader("Mcp-Session-Id")}
    for n in count():
        with suppress(OSError):
            kept.append(socket.create_connection(("127.0.0.1", port), 5))
            kept[-1].sendall(message(n, me, session))
        if len(kept) > 25:
            kept.pop(0).close()
        time.sleep(0.3)


def beGreedy(port, httpPort):
    clients = [(onSocket, port, *kind) for kind in ON_SOCKETS.values()] * OF_EACH_KIND
    for name, message in enumerate([*ON_HTTP.values()] * OF_EACH_KIND):
        clients.append((onHTTP, httpPort, name, message))
    for function, *arguments in clients:
        threading.Thread(target=function, args=arguments).start()


def politeCalls():
    """Each is a line, and a part of the result that it must get."""
    yield callLine(1, "add", a=1, b=2), "add", '"3"'
    yield callLine(1, "later", a=1, b=3), "later", '"4"'
    yield callLine(1, "measure", numbers=[1] * 5000), "measure", '"5000"'
    yield callLine(1, "large"), "large", "x" * RESULT
    yield callLine(1, "threaded", a=1, b=4), "threaded", '"5"'
    yield task(1, "brief"), "brief", "taskId"


def bePolite(port, httpPort, seconds):
    """How many answers it got, and the seconds that the slowest took."""
    answers, slowest, deadline = Counter(), 0, time.monotonic() + seconds
    with (
        socket.create_connection(("127.0.0.1", port), 120) as connection,
        connection.makefile("rwb") as file,
        closing(HTTPConnection("127.0.0.1", httpPort, timeout=120)) as web,
    ):
        lines, me = Lines(file, file), {"Authorization": f"Bearer {tokenOf('polite')}"}

        def overSocket(line, name):
            lines.write(line)
            return json.dumps(lines.read())

        def overHTTP(line, name):
            web.request("POST", "/mcp", line, headersFor(name) | me)
            return web.getresponse().read().decode()

        while time.monotonic() < deadline:
            for line, name, wanted in politeCalls():
                for send in (overSocket, overHTTP):
                    began, reply = time.monotonic(), send(line, name)
                    assert wanted in reply, (name, send.__name__, reply[:300])
                    answers[name] += 1
                    slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.2)
    return answers.total(), slowest


@contextmanager
def server():
    port, httpPort = freePort(), freePort()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        names = ["polite", *range(len(ON_HTTP) * OF_EACH_KIND)]
        (folder / "tokens").write_text("".join(f"{tokenOf(each)} {each}\n" for each in names))
        flags = {
            "toolset": "tests.abuse.toolset",
            "listen": port,
            "http": httpPort,
            "token-file": folder / "tokens",
            "redis": stack.enter_context(Redis(folder)).url,
            "max-pending-bytes": BUDGET,
            "max-line-bytes": LONGEST,
            # A quarter of their defaults, as the budget is.
            "max-concurrent": 1024,
            "max-queued": 4096,
            "drain-timeout": 0,
        }
        command = [TWIST, "--log-format=text", "mcp", *(f"--{k}={v}" for k, v in flags.items())]
        variables = environment(TWISTED_MCP_SECRET="the secret of this trial", MALLOC_ARENA_MAX="2")
        log = stack.enter_context((folder / "log").open("wb"))
        process = stack.enter_context(running(command, httpPort, env=variables, stdout=log))
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield process, port, httpPort
        logged = (folder / "log").read_text()
        assert "Traceback" not in logged, logged[logged.index("Traceback") - 300 :][:5000]


def run(quick):
    seconds = 15 if quick else 120
    with server() as (process, port, httpPort):
        bePolite(port, httpPort, 0.1)
        before = peakMegabytes(process)
        greedy = multiprocessing.get_context("fork").Process(target=beGreedy, args=(port, httpPort))
        greedy.start()
        try:
            answers, slowest = bePolite(port, httpPort, seconds)
        finally:
            greedy.kill()
            greedy.join()
        grown = peakMegabytes(process) - before
    clients = OF_EACH_KIND * (len(ON_SOCKETS) + len(ON_HTTP))
    heading = ["greedy clients", "seconds", "budget, MiB", "peak growth, MiB"]
    row = clients, seconds, BUDGET // MIB, f"{grown:.0f}", answers, f"{slowest:.1f}"
    table([*heading, "polite calls, all answered", "their slowest, s"], [row])
    assert BUDGET < grown * MIB < TIMES_BUDGET * BUDGET + TIMES_LONGEST * LONGEST
