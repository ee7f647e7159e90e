"""A process ends when it is told to whatever is running, and outlives a step of its clock."""

import socket

import pytest

from tests.support.programs import TWISTD, freePort, isListening, waitFor
from tests.support.wire import callLine

from .host import SERVE, TWIST, launched, pipe, sockets

QUICKLY = ["--drain-timeout", "0"]


def test_sigterm_ends_a_server_whose_tool_holds_the_interpreter(tmp_path):
    with launched(tmp_path) as host:
        host.send(callLine(1, "backtrack"))
        waitFor(lambda: "<sticking>" in host.log())
        host.process.terminate()
        assert host.wait() != 0


@pytest.mark.parametrize("channel", [pipe, sockets])
def test_the_end_of_input_ends_a_server_whose_reactor_is_stuck(tmp_path, channel):
    with launched(tmp_path, [TWISTD, *SERVE, *QUICKLY], channel) as host:
        host.call("widenMargins")
        host.send(callLine(1, "stickReactor"))
        waitFor(lambda: "<sticking>" in host.log())
        host.input.close()
        assert host.wait() == 1
        assert "exiting without its answer" in host.log()


def test_sigterm_ends_a_listener_whose_reactor_is_stuck(tmp_path):
    port = freePort()
    with launched(tmp_path, [TWIST, *SERVE, *QUICKLY, "--listen", str(port)]) as host:
        waitFor(lambda: isListening(port))
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(callLine(1, "stickReactor"))
            waitFor(lambda: "<sticking>" in host.log())
            host.process.terminate()
            assert host.wait() == 1


def test_a_timeout_still_comes_after_the_clock_is_set_back(tmp_path):
    with launched(tmp_path) as host:
        host.send(callLine(1, "overdue") + callLine(2, "setClockBack"))
        replies = {reply["id"]: reply for reply in (host.read(), host.read())}
        assert "timed out" in str(replies[1])
