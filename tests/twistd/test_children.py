"""Tools that start processes, under each way of running a server."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from ..http.processes import call
from ..streams.host import PYTHON, TWIST, clientOn, launched, run, script, sockets
from ..support.programs import TWISTD, freePort, running, waitFor
from ..support.wire import textOf

FOREGROUND = {"twistd": [TWISTD, "-n", "--pidfile="], "twist": [TWIST]}


def copyAs(folder, name):
    return str(shutil.copy(Path(__file__).with_name("parent.py"), folder / name))


def check(call, log):
    assert call("speak") == "spoken"
    assert (log().count("from a hook\n"), log().count("from a tool\n")) == (3, 3)
    assert call("abandon") == str(-signal.SIGTERM)
    assert call("inheritance") == "0 True -1 0"
    for method in ("fork", "spawn", "forkserver"):
        assert call("work", method=method) == "42"
    assert log().count("doubling") >= 3


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([TWISTD, "mcp", "--toolset"], "my-tools.py"),
        ([TWIST, "mcp", "--toolset"], "email.py"),
        ([PYTHON], "my-script.py"),
    ],
    ids=["twistd", "twist", "runStdio"],
)
def test_on_stdio(tmp_path, command, name):
    (tmp_path / "tools").mkdir()
    with launched(tmp_path, [*command, copyAs(tmp_path / "tools", name)], sockets) as host:
        check(host.call, host.log)
        host.input.close()
        assert (host.read(), host.wait()) == (None, 0)


@pytest.mark.parametrize(("runner", "name"), [("twistd", "v1.2 é%41.py"), ("twist", "plain.py")])
def test_over_http(tmp_path, runner, name):
    port, log = freePort(), tmp_path / "log"
    serve = ["mcp", "--toolset", copyAs(tmp_path, name), "--http", str(port)]

    def ask(name, **arguments):
        return textOf(json.loads(call(port, name, **arguments)[1])["result"])

    with log.open("ab") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with running([*FOREGROUND[runner], *serve], port, **streams):
            check(ask, log.read_text)


def test_a_daemon_on_a_unix_socket(tmp_path):
    serve = ["mcp", "--toolset", copyAs(tmp_path, "my-tools.py"), "--listen", "unix:mcp.sock"]
    assert run([TWISTD, *serve], tmp_path).returncode == 0
    pid = int((tmp_path / "twistd.pid").read_text())
    try:
        with socket.socket(socket.AF_UNIX) as connected:
            connected.connect(str(tmp_path / "mcp.sock"))
            client = clientOn(connected)
            assert client.call("speak") == "spoken"
            assert client.call("inheritance") == "0 True -1 0"
            assert client.call("work", method="fork") == "42"
        assert "doubling" in (tmp_path / "twistd.log").read_text()
    finally:
        os.kill(pid, signal.SIGTERM)
        waitFor(lambda: not (tmp_path / "twistd.pid").exists())


@pytest.mark.parametrize(
    "serving", ["StdioService(Server(tools)).startService()", "runStdio(Server(tools))"]
)
def test_a_program_keeps_its_own_handlers_in_its_children(tmp_path, serving):
    source = f"""
        import os, signal
        from twisted_mcp import Server, StdioService, runStdio
        {serving}
        signal.signal(signal.SIGTERM, print)
        if not os.fork():
            os._exit(7 if signal.getsignal(signal.SIGTERM) is print else 1)
        os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(script(source), tmp_path).returncode == 7


def test_a_child_can_log_though_a_thread_held_the_log_at_the_fork(tmp_path):
    source = """
        import os, signal, threading
        from twisted_mcp._async.logstream import LogStream
        stream = LogStream(1)
        stream._waiting += b"the parent's"
        holder = threading.Thread(target=stream._lock.acquire)
        holder.start()
        holder.join()
        if not os.fork():
            signal.alarm(20)
            stream({"log_format": "the child's", "log_system": "x"})
            os._exit(0)
        os.wait()
    """
    assert run([PYTHON, "-c", dedent(source)], tmp_path).stdout == b"- [x] the child's\n"
