"""`twistd mcp` and `twist mcp` as a host's child."""

import os
import pty
import select
import signal
import subprocess
import tty
from contextlib import ExitStack, suppress
from textwrap import dedent

import pytest

from tests.support.programs import TWISTD, filledPipe, running, waitFor
from tests.support.wire import CAPABILITIES, callLine, requestLine, textOf

from ..extensions.multibroker.test_broker import IDLE, OFFER, SHUTDOWN, VARIABLE
from .host import (
    SERVE,
    TWIST,
    Client,
    launched,
    messagesIn,
    peakMegabytes,
    pipe,
    run,
    script,
    sockets,
    textsIn,
)

ADD = callLine(1, "add", a=2, b=3)
# A late reply that is larger than any buffer on its way, and a last line with no newline.
CALLS = callLine(2, "text", size=2**20, after=0.1) + ADD.strip()
ANSWERS = {1: "5", 2: "x" * 2**20}
REACTORS = {"epoll": "EPoll", "poll": "Poll", "select": "Select", "asyncio": "Asyncio"}
everyReactor = pytest.mark.parametrize("reactor", REACTORS)
# A run for the sake of one reactor tries only a sample on the others.
CHOSEN = [os.environ["TEST_REACTOR"]] if "TEST_REACTOR" in os.environ else REACTORS
chosenReactors = pytest.mark.parametrize("reactor", CHOSEN)
everyChannel = pytest.mark.parametrize("channel", [pipe, sockets])
bothRunners = pytest.mark.parametrize("runner", [TWISTD, TWIST], ids=["twistd", "twist"])


def on(reactor):
    return [TWISTD, "--reactor", reactor, *SERVE]


@chosenReactors
@everyChannel
def test_end_of_input_writes_every_reply_and_exits_zero(tmp_path, reactor, channel):
    with launched(tmp_path, on(reactor), channel) as host:
        assert host.call("reactorName").startswith(REACTORS[reactor])
        host.send(CALLS)
        host.input.close()
        assert {each["id"]: textOf(each["result"]) for each in iter(host.read, None)} == ANSWERS
        assert host.wait() == 0
        assert "<shut down>" in host.log() and "Traceback" not in host.log()


@everyReactor
def test_regular_files_serve_as_input_and_output(tmp_path, reactor):
    (tmp_path / "in").write_bytes(CALLS)
    with open(tmp_path / "in") as input, open(tmp_path / "out", "w") as output:
        assert run(on(reactor), tmp_path, None, stdin=input, stdout=output).returncode == 0
        assert os.get_blocking(input.fileno()) and os.get_blocking(output.fileno())
    assert textsIn((tmp_path / "out").read_bytes()) == ANSWERS


@chosenReactors
@everyChannel
def test_a_closed_output_cancels_and_exits_though_input_is_open(tmp_path, reactor, channel):
    with launched(tmp_path, on(reactor), channel) as host:
        host.start(1, "hang")
        host.output.close()
        assert host.wait() == 0
        assert "<cancelled>" in host.log()


def test_a_terminal_serves_and_its_stderr_still_blocks(tmp_path):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    with open(ours, "r+b", 0) as terminal, open(theirs, "rb", 0) as shared:
        command = [TWISTD, "--logfile", os.devnull, *SERVE]
        with running(command, cwd=tmp_path, stdin=shared, stdout=shared, stderr=shared) as process:
            assert (
                Client(terminal.write, lambda: terminal.read(4096)).call("stderrBlocks") == "true"
            )
            assert os.get_blocking(theirs)
            terminal.close()
            process.wait(30)


@bothRunners
def test_only_protocol_reaches_stdout_and_no_file_is_left(tmp_path, runner):
    (tmp_path / "loud.py").write_text(
        "import os, twisted_mcp\nprint('<import>')\nos.write(1, b'<raw>')\n"
        "tools = twisted_mcp.Toolset()"
    )
    done = run([runner, *SERVE, "--toolset", "loud"], tmp_path, callLine(1, "chatter"))
    assert (done.returncode, textsIn(done.stdout)) == (0, {1: "said"})
    for word in ("import", "raw", "print", "write", "buffer", "child", "given"):
        assert f"<{word}>" in done.stderr.decode()
    assert b"reactor" in done.stderr, "the log is on stderr"
    assert {path.name for path in tmp_path.iterdir()} <= {"loud.py", "__pycache__"}


def test_stderr_joined_to_stdout_is_silenced(tmp_path):
    done = run([TWISTD, *SERVE], tmp_path, callLine(1, "chatter"), stderr=subprocess.STDOUT)
    assert textsIn(done.stdout) == {1: "said"}


@pytest.mark.parametrize("runner", [[TWISTD], [TWIST], [TWISTD, "-r", "epoll"]], ids=str)
@pytest.mark.parametrize(("closing", "answers"), [("<&-", {}), ("2>&-", {1: "5"})], ids=["0", "2"])
def test_a_descriptor_may_be_closed_at_the_start(tmp_path, runner, closing, answers):
    done = run(["sh", "-c", f'exec "$@" {closing}', "sh", *runner, *SERVE], tmp_path, ADD)
    assert (done.returncode, textsIn(done.stdout)) == (0, answers)
    assert b"Traceback" not in done.stderr


def test_a_live_pidfile_is_ignored_unless_asked_for(tmp_path):
    (tmp_path / "twistd.pid").write_text(str(os.getpid()))
    assert textsIn(run([TWISTD, *SERVE], tmp_path, ADD).stdout) == {1: "5"}
    refused = run([TWISTD, "--pidfile", "twistd.pid", *SERVE], tmp_path, ADD)
    assert (refused.returncode, refused.stdout) == (1, b"")


def test_tools_cannot_steal_input_or_end_the_server(tmp_path):
    with launched(tmp_path) as host:
        assert host.call("cat") == "b''"
        host.send(callLine(1, "leave"))
        assert host.read()["result"]["isError"]
        host.send(b"GET / HTTP/1.1\r\n")
        assert host.read()["error"]["code"] == -32700
        host.send(b'{"method":"ping","params":{"a":"\xff"},"jsonrpc":"2.0","id":7}\n')
        assert host.read()["id"] == 7
        assert host.call("add", a=2, b=3) == "5"


def test_the_limits_are_flags(tmp_path):
    command = [TWISTD, *SERVE, "--drain-timeout", "0.1", "--max-line-bytes", "400"]
    done = run(command, tmp_path, b"x" * 401 + b"\n" + callLine(1, "hang"))
    tooLong, late = (each["error"]["message"] for each in messagesIn(done.stdout))
    assert "400 bytes" in tooLong and "shutting down" in late
    assert done.returncode == 0 and b"<cancelled>" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_a_signal_cancels_and_truncates_nothing(tmp_path, number):
    with launched(tmp_path) as host:
        host.start(1, "hang")
        host.start(2, "stickOurThread")
        host.send(callLine(3, "text", size=2**21))
        select.select([host.output], [], [], 30)
        host.process.send_signal(number)
        replies = {each["id"]: each for each in iter(host.read, None)}
        assert len(textOf(replies[3]["result"])) == 2**21
        assert "error" in replies[1] and "error" in replies[2]
        # As twistd always does, it dies of the signal once it has shut down.
        assert host.wait() == -number
        assert "<cancelled>" in host.log() and "<shut down>" in host.log()


def test_nothing_stuck_keeps_the_process_alive(tmp_path):
    # Together, since each takes the watchdog's whole delay.
    alone = script("import twisted_mcp; twisted_mcp.runStdio(twisted_mcp.Server(tools))")
    with ExitStack() as stack:

        def start(*arguments, **options):
            return stack.enter_context(launched(tmp_path, *arguments, **options))

        orphans = [start(), start(channel=sockets), start(alone)]
        signalled, frozen, unread = start(alone), start(), start()
        for host in (*orphans, signalled, frozen):
            host.call("widenMargins")
        for host in (*orphans, signalled):
            assert host.call("stickReactorThread") == "stuck"
            host.start(1, "stickOurThread")
        for host in orphans:
            host.input.close()
            host.output.close()
        frozen.send(callLine(1, "stickReactor"))
        waitFor(lambda: "<sticking>" in frozen.log())
        unread.send(callLine(1, "text", size=2**21))
        select.select([unread.output], [], [], 30)
        for host in (signalled, frozen, unread):
            host.process.terminate()
        statuses = [host.process.wait(15) for host in (*orphans, signalled, frozen, unread)]
        assert statuses == [0, 0, 0, 143, 143, -signal.SIGTERM]


@everyChannel
def test_a_host_that_stops_reading_stops_the_work(tmp_path, channel):
    with launched(tmp_path, channel=channel) as host:
        host.call("add", a=1, b=1)
        before, sent = peakMegabytes(host.process), 0
        line = callLine(1, "text", size=50_000)
        os.set_blocking(host.input.fileno(), False)
        while sent < 20_000 and select.select([], [host.input], [], 1)[1]:
            with suppress(BlockingIOError):
                while sent < 20_000:
                    sent += os.write(host.input.fileno(), line) == len(line)
        assert sent < 20_000 and peakMegabytes(host.process) - before < 100
        host.input.close()
        assert sum(1 for _ in iter(host.read, None)) == sent


def test_a_host_may_write_everything_before_it_reads(tmp_path):
    with launched(tmp_path) as host:
        host.send(callLine(1, "text", size=1000) * 5000)
        host.input.close()
        assert sum(1 for _ in iter(host.read, None)) == 5000


@bothRunners
def test_a_failed_start_exits_with_an_error(tmp_path, runner):
    (tmp_path / "bad.py").write_text(
        "import twisted_mcp\ntools = twisted_mcp.Toolset()\ntools.startup(lambda: 1 / 0)"
    )
    done = run([runner, "mcp", "--toolset", "bad"], tmp_path)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("hook", ["1 / 0", "deferLater(reactor, 0.1, lambda: 1 / 0)"])
def test_a_failed_start_answers_the_requests_that_have_come(tmp_path, hook):
    source = f"""
        import twisted_mcp
        from twisted.internet import reactor
        from twisted.internet.task import deferLater
        tools = twisted_mcp.Toolset()
        tools.startup(lambda: {hook})
    """
    (tmp_path / "bad.py").write_text(dedent(source))
    with filledPipe(ADD + callLine(2, "add")) as input:
        done = run([TWISTD, "mcp", "--toolset", "bad"], tmp_path, None, stdin=input)
    replies = messagesIn(done.stdout)
    assert (done.returncode, [reply["id"] for reply in replies]) == (1, [1, 2])
    assert all("failed to start" in reply["error"]["message"] for reply in replies)


def test_the_trace_is_private_and_has_a_line_for_each_message(tmp_path):
    done = run([TWISTD, *SERVE, "--trace", "trace"], tmp_path, ADD + b"\x1b[2J\xff\n")
    lines = [line.split(" ", 2)[1:] for line in (tmp_path / "trace").read_text().splitlines()]
    answer, refusal = done.stdout.decode().splitlines()
    assert lines == [
        ["in", ADD.decode().strip()],
        ["out", answer],
        ["in", r"\u001b[2J\xff"],
        ["out", refusal],
    ]
    assert (tmp_path / "trace").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_stops_only_the_trace(tmp_path):
    done = run([TWISTD, *SERVE, "--trace", "/dev/full"], tmp_path, ADD)
    assert textsIn(done.stdout) == {1: "5"}
    assert done.stderr.count(b"The trace has stopped") == 1


def test_an_idle_child_leaves_when_its_broker_agrees(tmp_path):
    command = [TWISTD, *SERVE, "--idle-exit", "0.05"]
    with launched(tmp_path, command, **{VARIABLE: "stdio"}) as host:
        host.send(requestLine(1, "tools/list", _meta={CAPABILITIES: OFFER}))
        assert (host.read()["id"], host.read()) == (1, IDLE)
        host.send(requestLine(2, SHUTDOWN, _meta={CAPABILITIES: OFFER}))
        assert host.read()["result"]["accepted"] is True
        assert (host.read(), host.wait()) == (None, 0)


@bothRunners
def test_a_cycle_made_on_import_is_finalised_at_exit(tmp_path, runner):
    source = """
        import os, twisted_mcp
        tools = twisted_mcp.Toolset("cyclic")

        class Cycle:
            def __del__(self, mkdir=os.mkdir):
                mkdir("finalised")

        kept = Cycle()
        kept.itself = kept

        @tools.tool
        def add(a: int, b: int) -> int:
            global kept
            kept = None
            return a + b
    """
    (tmp_path / "cyclic.py").write_text(dedent(source))
    done = run([runner, "mcp", "--toolset", "cyclic.py"], tmp_path, ADD)
    assert textsIn(done.stdout) == {1: "5"}
    assert (tmp_path / "finalised").exists()
