"""Real threads and asyncio tasks, in a real process."""

import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest

from ..streams.host import SERVE, TWIST, clientOn
from ..support.programs import TWISTD, freePort, isListening, running, waitFor
from ..support.systems import ASYNCIO_FLAG
from ..support.wire import CAPABILITIES, callLine, initializeParams, requestLine, textOf
from .case import ASKABLE, HANDSHAKE, accept

META = {CAPABILITIES: ASKABLE, "io.modelcontextprotocol/logLevel": "info"}


class Child:
    def __init__(self, process):
        self.process = process
        self.received = []
        self._ids = count(1)

    def write(self, line):
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def start(self, method, **params):
        id = next(self._ids)
        self.write(requestLine(id, method, _meta=META | {"progressToken": id}, **params))
        return id

    def startCall(self, name, /, **arguments):
        return self.start("tools/call", name=name, arguments=arguments)

    def cancel(self, id):
        message = {
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": {"requestId": id},
        }
        self.write(json.dumps(message).encode() + b"\n")

    def answers(self, id):
        return [message for message in self.received if message.get("id") == id]

    def result(self, id):
        while not self.answers(id):
            self.received.append(json.loads(self.process.stdout.readline()))
        return self.answers(id)[0]["result"]

    def call(self, name, /, **arguments):
        return textOf(self.result(self.startCall(name, **arguments)))

    def waitUntil(self, event):
        waitFor(lambda: event in self.call("history"))

    def notified(self, method):
        return [each["params"] for each in self.received if each.get("method") == method]


@contextmanager
def serving(*flags, reactor=()):
    command = [TWISTD, *reactor, "mcp", "--toolset", "tests.server.parallel", *flags]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # Turns a missing answer into a failure, where reading would wait for ever.
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            yield Child(process)
        finally:
            watchdog.cancel()


@pytest.fixture(scope="module")
def default():
    with serving() as child:
        yield child


@pytest.fixture(scope="module")
def looped():
    with serving(reactor=[ASYNCIO_FLAG]) as child:
        yield child


@pytest.fixture(params=["default", "looped"])
def child(request):
    return request.getfixturevalue(request.param)


def test_blocking_handlers_run_together_off_the_reactor(child):
    ids = [child.startCall("meet") for _ in range(3)]
    assert [textOf(child.result(id)) for id in ids] == ["false"] * 3


def test_a_thread_sees_its_cancellation_and_sends_nothing_more(child):
    id = child.startCall("spin", name="cancelled")
    child.waitUntil("cancelled began")
    child.cancel(id)
    child.waitUntil("cancelled stopped")
    assert child.answers(id) == []
    assert {"progressToken": id, "progress": 1} not in child.notified("notifications/progress")


def test_a_thread_times_out(child):
    assert "timed out" in child.call("hurried", name="hurried")


def test_a_blocking_generator_runs_in_its_thread(child):
    assert child.call("generate") == "[false]"


def test_logs_from_a_thread_arrive_in_order_before_the_answer(child):
    child.call("chatter")
    assert [each["data"] for each in child.notified("notifications/message")] == list(range(500))


def test_a_thread_can_change_a_toolset_while_it_is_listed(default):
    id = default.startCall("churn")
    while not default.answers(id):
        assert default.result(default.start("tools/list"))["tools"][0]["name"] == "history"
    assert "isError" not in default.result(id)


def test_a_providers_notice_from_a_thread_reloads_it_on_the_reactor(child):
    child.call("reload")
    child.waitUntil("defined on the main thread: True")


def test_work_that_is_cancelled_while_it_waits_for_a_thread_never_runs():
    with serving("--max-threads", "1") as child:
        first, second = (child.startCall("spin", name=name) for name in ("first", "second"))
        child.waitUntil("first began")
        child.cancel(second)
        child.cancel(first)
        child.call("generate")
        assert "second" not in child.call("history")


def test_a_stream_does_not_hold_up_the_end_of_input():
    with serving("--drain-timeout", "3600") as child:
        id = child.start("subscriptions/listen", notifications={"toolsListChanged": True})
        child.process.stdin.close()
        assert child.result(id)["resultType"] == "complete"
        assert child.process.wait() == 0


def test_a_timeout_cancels_an_asyncio_task(looped):
    assert "timed out" in looped.call("oversleep")
    looped.waitUntil("woken")


def test_an_exit_in_a_task_does_not_stop_the_loop(looped):
    assert looped.result(looped.startCall("leave"))["isError"]
    assert looped.call("generate") == "[false]"


def test_a_task_can_gather_questions(looped):
    asked = looped.result(looped.startCall("interview"))
    answers = {key: accept(value=key) for key in asked["inputRequests"]}
    id = looped.start(
        "tools/call", name="interview", inputResponses=answers, requestState=asked["requestState"]
    )
    assert textOf(looped.result(id)) == '["a","b"]'


def test_mixing_deferreds_and_asyncio_works_or_names_the_remedy(looped):
    assert looped.call("handDeferred") == "fired"
    assert looped.call("awaitDeferred") == "fired"
    assert "asyncio=True" in looped.call("needsTask")


def test_a_question_does_not_hold_up_the_end_of_input():
    with serving("--drain-timeout", "3600") as child:
        for id, method, params in [
            (1, "initialize", initializeParams(HANDSHAKE, ASKABLE)),
            (2, "tools/call", {"name": "confirm"}),
        ]:
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            child.write(json.dumps(message).encode() + b"\n")
        child.process.stdin.close()
        assert "no answer came" in textOf(child.result(2))
        assert child.process.wait() == 0


def test_one_client_cannot_take_every_thread():
    command = [
        TWIST,
        *SERVE,
        "--max-threads",
        "8",
        "--drain-timeout=0",
        "--listen",
        str(port := freePort()),
    ]
    with running(command, port, stdin=subprocess.DEVNULL), ExitStack() as stack:
        greedy, polite = (
            clientOn(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
            for _ in range(2)
        )
        for id in range(20):
            greedy.start(id, "stickOurThread")
        assert polite.call("inThread") == "ran"


def test_blocking_calls_wait_for_a_client_that_is_behind_and_lose_no_result():
    port = freePort()
    flags = "--max-threads", "2", "--max-pending-bytes", str(2**24), "--listen", str(port)
    with running([TWIST, "mcp", "--toolset", "tests.server.parallel", *flags]):
        waitFor(lambda: isListening(port))
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(b"".join(callLine(id, "fetch", size=2**20) for id in range(60)))
            # Long enough for all to have run, if nothing held them back.
            time.sleep(1.5)
            with connection.makefile("rb") as replies:
                assert all(len(replies.readline()) > 2**20 for _ in range(60))
