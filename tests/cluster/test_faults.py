"""Redis failing over, or refusing for a while."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from ..support.programs import freePort, waitFor
from ..support.redis import Redis
from ..support.wire import textOf
from .nodes import Node, Session, accept


@contextmanager
def stableName(ports):
    """Yields a port that leads each new connection to the last of `ports`."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def forward():
        with suppress(OSError):
            while near := stack.enter_context(listener.accept()[0]):
                far = stack.enter_context(socket.create_connection(("127.0.0.1", ports[-1])))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def makesTasks(node):
    return "result" in node.reply("tools/call", name="ask")


def test_tasks_follow_a_failover_behind_a_stable_name(tmp_path):
    with (
        Redis(tmp_path) as old,
        Redis(tmp_path) as new,
        stableName(ports := [old.port]) as port,
        Node(tmp_path, "--redis", f"redis://127.0.0.1:{port}") as node,
    ):
        assert makesTasks(node.ready())
        old.command("REPLICAOF", "127.0.0.1", new.port)
        assert not makesTasks(node)
        ports.append(new.port)
        waitFor(lambda: makesTasks(node))
        assert new.command("HLEN", "twisted_mcp:tasks:data") == "1"


@pytest.mark.parametrize(
    ("cause", "cure"),
    [
        ("CONFIG SET replica-serve-stale-data no\r\nREPLICAOF 127.0.0.1 {}", "REPLICAOF NO ONE"),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET maxclients 1", "CONFIG SET maxclients 100"),
    ],
    ids=["MASTERDOWN", "OOM", "too many clients"],
)
def test_tasks_work_after_a_passing_fault_at_the_start(tmp_path, cause, cure):
    with Redis(tmp_path) as redis, socket.create_connection(("127.0.0.1", redis.port)) as operator:
        operator.sendall(f"{cause.format(freePort())}\r\n".encode())
        assert operator.recv(100).startswith(b"+OK")
        with Node(tmp_path, "--redis", redis.url) as node:
            assert not makesTasks(node.ready())
            waitFor(lambda: "is unavailable" in node.log)
            operator.sendall(f"{cure}\r\n".encode())
            waitFor(lambda: makesTasks(node))


def test_a_large_answer_crosses_only_if_another_process_waits_for_it(tmp_path):
    def published():
        return int(redis.command("INFO", "stats").partition("total_net_input_bytes:")[2].split()[0])

    with (
        Redis(tmp_path) as redis,
        Node(tmp_path, "--redis", redis.url) as asking,
        Node(tmp_path, "--redis", redis.url) as other,
    ):
        session, answer = Session(asking.ready()), accept("x" * 10**6)
        call = session.call(asking, "ask")
        reply = {"jsonrpc": "2.0", "id": call.next()["id"], "result": answer}
        assert session.post(other.ready(), reply | {"id": "stray"}).status == 202
        assert published() < 10**5
        assert session.post(other, reply).status == 202
        assert len(textOf(call.last()["result"])) > 10**6
