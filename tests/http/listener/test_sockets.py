"""What only real sockets have: rounds, writing at once, and the lingering close."""

import json
import socket
from contextlib import ExitStack

import pytest

from ..memory import Client
from ..processes import serving


@pytest.fixture(scope="module")
def port():
    with serving() as process:
        yield process.port


def echo(text, headers=None):
    params = {"name": "echo", "arguments": {"text": text}}
    return Client(None, None).formatRequest("tools/call", params, headers)


def textsIn(connection):
    """Those of the answers that come before the server closes."""
    with connection.makefile("rb") as stream:
        bodies = [each.partition(b"\r\n\r\n")[2] for each in stream.read().split(b"HTTP/1.1 ")[1:]]
    return [json.loads(body)["result"]["content"][0]["text"] for body in bodies]


def test_many_connections_that_pipeline_each_get_their_own_answers_in_order(port):
    with ExitStack() as stack:
        sent = {}
        for number in range(40):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            sent[connection] = [f"{number}." * size for size in (1, 10_000, 2, 3)]
        for connection, texts in sent.items():
            last = echo(texts[-1], {"Connection": "close"})
            connection.sendall(b"".join(map(echo, texts[:-1])) + last)
        assert {connection: textsIn(connection) for connection in sent} == sent


def test_a_peer_that_closes_its_half_after_a_quick_call_is_answered(port):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(echo("hello"))
        connection.shutdown(socket.SHUT_WR)
        assert textsIn(connection) == ["hello"]


@pytest.mark.parametrize("late", [b"", b"\r\n"], ids=["half closed", "a late line break"])
def test_a_large_last_answer_arrives_whole(port, late):
    text = "x" * 8_000_000
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(echo(text, {"Connection": "close"}))
        connection.recv(1, socket.MSG_PEEK)
        connection.sendall(late) if late else connection.shutdown(socket.SHUT_WR)
        assert textsIn(connection) == [text]


def test_a_peer_that_goes_on_sending_after_a_refusal_reads_it_and_the_end(port):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(b"nonsense\r\n" * 500_000)
        with connection.makefile("rb") as stream:
            assert stream.read().startswith(b"HTTP/1.1 400")
