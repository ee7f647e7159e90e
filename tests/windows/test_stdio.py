"""The promises of stdio, in real processes."""

import json
import subprocess
import sys
import time

import pytest

from tests.streams.host import messagesIn, textsIn
from tests.support.programs import waitFor
from tests.support.wire import callLine, textOf

from .host import AWKWARD, PYTHON, RUN_STDIO, SERVE, TWIST, TWISTD, isRunning, launched, run, script

WAYS = {"twistd": [TWISTD, *SERVE], "twist": [TWIST, *SERVE], "runStdio": RUN_STDIO}
ON_ASYNCIO = [TWISTD, "--reactor=mcp-asyncio", *SERVE]
everyWay = pytest.mark.parametrize("command", WAYS.values(), ids=WAYS)


@everyWay
def test_only_protocol_reaches_stdout_and_nothing_else_reads_stdin(command):
    with launched(command) as host:
        assert host.call("chatter") == "said"
        assert host.call("touchStdin") == "b''"
        host.send(callLine(1, "childReads") + callLine(2, "add", a=1, b=2))
        replies = [host.read(), host.read()]
        assert {each["id"]: textOf(each["result"]) for each in replies} == {1: "b''", 2: "3"}
        host.process.stdin.close()
        assert host.read() is None and host.wait() == 0
        for mark in ("print 東京", "write", "handle", "child", "shell", "shut down"):
            assert f"<{mark}>" in host.log()
        assert "Traceback" not in host.log()


def test_a_tool_can_be_the_first_to_import_numpy():
    with launched() as host:
        assert host.call("useNumpy") == "10"


def test_stdout_stays_clean_when_stderr_is_the_same_pipe():
    done = run([TWISTD, *SERVE], callLine(1, "chatter"), stderr=subprocess.STDOUT)
    assert textsIn(done.stdout) == {1: "said"}


def test_replies_drain_at_the_end_of_input():
    lines = callLine(1, "echo", text="late", after=1) + callLine(2, "text", size=3_000_000).strip()
    done = run([TWISTD, *SERVE], lines)
    assert textsIn(done.stdout) == {1: "late", 2: "x" * 3_000_000} and done.returncode == 0


@pytest.mark.parametrize("page", ["cp1252", "cp932"])
def test_bytes_pass_unchanged_between_files_in_any_code_page(tmp_path, page):
    message = json.loads(callLine(1, "echo", text=AWKWARD))
    lines = b"\x1a\r\n" + json.dumps(message, ensure_ascii=False).encode() + b"\r\n"
    (tmp_path / "in").write_bytes(lines)
    command = [TWISTD, *SERVE, "--trace", tmp_path / "trace", "--audit-log", tmp_path / "audit"]
    with (tmp_path / "in").open("rb") as input, (tmp_path / "out").open("wb") as output:
        variables = {"SYSTEMROOT": "C:\\Windows", "PYTHONIOENCODING": page}
        assert run(command, None, stdin=input, stdout=output, env=variables).returncode == 0
    refusal, reply = messagesIn((tmp_path / "out").read_bytes())
    assert "error" in refusal and textOf(reply["result"]) == AWKWARD
    for name in ("out", "trace", "audit"):
        assert (data := (tmp_path / name).read_bytes()) and b"\r" not in data


def test_a_round_trip_needs_no_timer():
    with launched() as host:
        host.call("stopTimers")
        for number in range(200):
            assert host.call("add", a=number, b=1) == str(number + 1)
        assert host.call("echo", text="é" * 1_000_000) == "é" * 1_000_000


def test_neither_idleness_nor_a_stalled_reader_costs_processor_time():
    with launched() as host:
        host.call("text", size=2**20)
        before = float(host.call("effort"))
        time.sleep(2)
        host.send(callLine(1, "text", size=2**20))
        time.sleep(2)
        assert len(textOf(host.read()["result"])) == 2**20
        # A spin would take all that it could get of the four seconds.
        assert before > 0 and float(host.call("effort")) - before < 0.5


def test_a_host_may_write_everything_before_it_reads():
    with launched() as host:
        host.send(b"".join(callLine(id, "echo", text="y" * 4000) for id in range(1000)))
        assert [host.read()["id"] for _ in range(1000)] == list(range(1000))


def test_a_host_that_was_far_behind_gets_every_reply():
    with launched() as host:
        host.send(b"".join(callLine(id, "text", size=2**22) for id in range(7)))
        host.send(callLine(7, "add", a=1, b=1))
        assert sorted(host.read()["id"] for _ in range(8)) == list(range(8))
        assert host.call("add", a=1, b=2) == "3"


def test_a_log_that_nobody_reads_holds_nothing_up():
    with launched(stderr=subprocess.PIPE) as host:
        assert host.call("flood", lines=3000) == "logged"
        assert host.call("add", a=1, b=2) == "3"


def test_the_process_ends_with_a_host_that_is_killed(tmp_path):
    source = f"""if True:
        import subprocess as s, sys, time
        server = s.Popen({[TWISTD, *SERVE, "--drain-timeout=600"]!r}, 0, None, s.PIPE, s.PIPE, 2)
        server.stdin.write({callLine(1, "hang") + callLine(2, "pid")!r})
        print(server.stdout.readline().decode(), end="", flush=True)
        time.sleep(600)
    """
    # With no launcher, whose job would end the server for us.
    with launched([sys._base_executable, "-c", source]) as host:
        pid = int(textOf(host.read()["result"]))
        assert isRunning(pid)
        host.process.kill()
        waitFor(lambda: not isRunning(pid))
        assert "<cancelled>" in host.log() and "<shut down>" in host.log()


def test_the_process_ends_when_only_its_output_is_closed():
    with launched() as host:
        host.start(1, "hang")
        host.process.stdout.close()
        assert host.wait() == 0 and "<cancelled>" in host.log()


def test_the_process_ends_though_a_tool_holds_the_reactor():
    with launched([TWISTD, *SERVE, "--drain-timeout=0.1"]) as host:
        host.call("add", a=1, b=1)
        host.send(callLine(1, "stick"))
        host.process.stdin.close()
        assert host.wait() != 0


@pytest.mark.parametrize(
    ("command", "name"),
    [(ON_ASYNCIO, "SIGINT"), (RUN_STDIO, "SIGBREAK")],
    ids=["twistd", "runStdio"],
)
def test_ctrl_c_stops_an_idle_server(command, name):
    with launched(command) as host:
        host.call("interrupt", name=name)
        host.wait()
        assert "<shut down>" in host.log()


def test_run_stdio_chooses_a_loop_that_works_and_that_ctrl_c_wakes():
    source = """if True:
        import asyncio, signal, threading
        from twisted_mcp import Server, Toolset, runStdio
        tools = Toolset()
        @tools.tool(asyncio=True)
        async def nap() -> str:
            await asyncio.sleep(0.01)
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
            return "rested"
        runStdio(Server(tools))
        print('"given back"', flush=True)
        print(input())
    """
    with launched([PYTHON, "-c", source]) as host:
        assert host.call("nap") == "rested"
        assert host.read() == "given back"
        # No read of ours is still pending, or it would take this line.
        host.send(b'"mine"\n')
        assert host.read() == "mine" and host.wait() == 0


def test_a_failed_start_is_told_to_the_requests_that_wait(tmp_path):
    source = """
        from twisted_mcp import Server, runStdio
        tools.startup(lambda: 1 / 0)
        runStdio(Server(tools))
    """
    done = run(script(source), callLine(1, "add", a=1, b=1))
    [reply] = messagesIn(done.stdout)
    assert reply["id"] == 1 and "error" in reply and b"ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([*SERVE, "--http", "tcp:0"], b"Windows cannot daemonise; run twistd -n mcp"),
        (["-n", *SERVE, "--listen", "unix:mcp.sock"], b"Windows has no unix: endpoints"),
    ],
    ids=["daemon", "unix"],
)
def test_what_windows_lacks_is_refused_in_one_line(arguments, words):
    done = run([TWISTD, *arguments])
    [line] = done.stderr.splitlines()
    assert words in line and (done.returncode, done.stdout) == (2, b"")
