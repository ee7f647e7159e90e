"""Real listeners, and adopted sockets and pipes."""

import fcntl
import os
import signal
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from textwrap import dedent

import pytest

from tests.support.programs import ROOT, TWISTD, freePort, isListening, program, running, waitFor
from tests.support.wire import callLine, textOf
from twisted_mcp import Server

from .host import SERVE, TWIST, clientOn, launched, run, script, textsIn

FOREGROUND = [TWISTD, "-n", "--pidfile="]


@contextmanager
def connected(address):
    isPort = isinstance(address, int)
    with socket.socket(socket.AF_INET if isPort else socket.AF_UNIX) as ours:
        waitFor(lambda: ours.connect_ex(("127.0.0.1", address) if isPort else str(address)) == 0)
        yield ours


def test_listen_repeats_and_stopping_drains(tmp_path):
    port, path = freePort(), tmp_path / "s"
    command = [*FOREGROUND, *SERVE, "--listen", "unix:s", "--listen", f"tcp:{port}"]
    with launched(tmp_path, command) as host, connected(path) as unix, connected(port) as tcp:
        assert path.stat().st_mode & 0o777 == 0o600
        assert tcp.getpeername()[0] == "127.0.0.1"
        clients = [clientOn(unix), clientOn(tcp)]
        for client in clients:
            client.start(1, "textWhileStopping", size=2**20)
        host.process.terminate()
        for client in clients:
            assert (len(textOf(client.read()["result"])), client.read()) == (2**20, None)
        assert not isListening(port)
        assert (host.wait(), list(tmp_path.iterdir())) == (-signal.SIGTERM, [])


def test_end_of_input_on_a_socket_cancels_but_sends_what_is_ready(tmp_path):
    command = [*FOREGROUND, *SERVE, "--listen", "unix:s"]
    with launched(tmp_path, command) as host, connected(tmp_path / "s") as unix:
        client = clientOn(unix)
        client.send(
            callLine(1, "hang") + callLine(2, "add", a=1, b=1) + callLine(3, "absent").strip()
        )
        unix.shutdown(socket.SHUT_WR)
        assert [reply["id"] for reply in iter(client.read, None)] == [2, 3]
        assert "<cancelled>" in host.log()


def test_tls_carries_lines(tmp_path):
    pytest.importorskip("OpenSSL")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    run([program("openssl"), *request.split(), "-keyout", "k", "-out", "c"], tmp_path, check=True)
    port, context = freePort(), ssl.create_default_context(cafile=tmp_path / "c")
    command = [*FOREGROUND, *SERVE, "--listen", f"ssl:{port}:privateKey=k:certKey=c"]
    with launched(tmp_path, command) as host, connected(port) as tcp:
        with context.wrap_socket(tcp, server_hostname="localhost") as secure:
            assert len(clientOn(secure).call("text", size=2**21)) == 2**21
            clientOn(secure).start(1, "hang")
        waitFor(lambda: "<cancelled>" in host.log())


@pytest.mark.parametrize("domain", ["INET", "UNIX"])
def test_systemd_may_hand_over_the_socket(tmp_path, domain):
    with socket.socket(getattr(socket, f"AF_{domain}")) as listening:
        listening.bind(("127.0.0.1", 0) if domain == "INET" else str(tmp_path / "s"))
        listening.listen()
        listening.setblocking(False)
        address = listening.getsockname()[1] if domain == "INET" else tmp_path / "s"
        activate = 'exec 3<&0 </dev/null; LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=mcp exec "$@"'
        command = [*FOREGROUND, *SERVE, "--listen", f"systemd:domain={domain}:index=0"]
        with (
            running(["sh", "-c", activate, "sh", *command], cwd=tmp_path, stdin=listening),
            connected(address) as ours,
        ):
            assert clientOn(ours).call("add", a=2, b=3) == "5"


def test_a_listener_daemonises(tmp_path):
    assert run([TWISTD, *SERVE, "--listen", "unix:s"], tmp_path).returncode == 0
    pid = int((tmp_path / "twistd.pid").read_text())
    try:
        with connected(tmp_path / "s") as unix:
            assert clientOn(unix).call("cat") == "b''"
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    waitFor(lambda: not (tmp_path / "twistd.pid").exists())
    assert "Serving MCP on" in (tmp_path / "twistd.log").read_text()


def test_a_daemon_that_cannot_open_its_task_file_says_so_by_its_status(tmp_path):
    (tmp_path / "tasks").write_text("not a database, though long enough to be taken for one")
    done = run([TWISTD, *SERVE, "--listen", "unix:s", "--tasks", "tasks"], tmp_path)
    assert done.returncode == 1
    waitFor(lambda: not (tmp_path / "twistd.pid").exists())
    log = (tmp_path / "twistd.log").read_text()
    assert "Cannot start: cannot keep tasks in" in log
    assert "Traceback" not in log


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--listen", "unix:no/mcp.sock"], "the socket's folder"),
        (["--http", "tcp:99999"], "Check the port"),
    ],
)
def test_a_mistaken_listener_is_told_the_remedy(tmp_path, flags, remedy):
    done = run([*FOREGROUND, *SERVE, *flags], tmp_path)
    assert done.returncode == 1
    assert remedy in done.stderr.decode()
    assert b"Traceback" not in done.stdout + done.stderr


@pytest.mark.parametrize("runner", [[TWISTD], FOREGROUND, [TWIST]], ids=["daemon", "-n", "twist"])
def test_a_port_in_use_is_told_plainly(tmp_path, runner):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run([*runner, *SERVE, "--listen", f"tcp:{port}"], tmp_path)
    assert done.returncode == 1
    assert f"Couldn't listen on 127.0.0.1:{port}" in done.stderr.decode()
    assert b"Traceback" not in done.stdout + done.stderr
    # A daemon tells its parent first, and tidies up afterwards.
    waitFor(lambda: not (tmp_path / "twistd.pid").exists())


def test_a_tac_holds_a_listener_like_any_service(tmp_path):
    source = f"""
        import signal, sys
        sys.path.append({str(ROOT)!r})
        from twisted.application.service import Application
        from tests.streams.toolset import tools
        from twisted_mcp import ListenService, Server
        tools.tool(lambda: signal.getsignal(signal.SIGTERM).__module__, name="signalOwner")
        application = Application("test")
        ListenService(Server(tools, drainTimeout=0.1), "unix:s").setServiceParent(application)
    """
    (tmp_path / "a.tac").write_text(dedent(source))
    with (
        launched(tmp_path, [*FOREGROUND, "-y", "a.tac"]) as host,
        connected(tmp_path / "s") as unix,
    ):
        client = clientOn(unix)
        assert client.call("signalOwner").startswith("twisted.internet")
        client.start(1, "hang")
        host.process.terminate()
        assert "shutting down" in client.read()["error"]["message"]
        assert host.wait() == -signal.SIGTERM and "<shut down>" in host.log()


@contextmanager
def accepting(expression, *descriptors):
    """A program that serves until the connection from `expression` closes, and says what it saw."""
    command = script(f"""
        import os, socket
        from twisted.internet import task
        from twisted_mcp import Server
        given = {list(descriptors)}
        async def main(reactor):
            server = Server(tools)
            server.observe(failed=lambda *_: print("failed"))
            server.observe(disconnected=lambda _: print("closed"))
            await {expression}.whenClosed()
            assert not any(os.path.exists(f"/proc/self/fd/{{each}}") for each in given)
        task.react(main)
    """)
    with running(command, pass_fds=descriptors, stdout=subprocess.PIPE, text=True) as process:
        for descriptor in descriptors:
            os.close(descriptor)
        yield process
        assert process.wait(30) == 0


def numberedHigh(descriptor):
    """So that the reactor's own descriptors do not reuse its number."""
    high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 100)
    os.close(descriptor)
    return high


@pytest.mark.parametrize("adopted", ["given[0]", "socket.socket(fileno=given[0])"])
def test_accept_owns_a_socket(adopted):
    ours, theirs = socket.socketpair()
    with ours, accepting(f"server.accept({adopted})", numberedHigh(theirs.detach())) as process:
        clientOn(ours).start(1, "hang")
        ours.close()
        assert process.stdout.read() == "closed\n"


@pytest.mark.parametrize("adopted", ["*given", "open(given[0], 'rb'), open(given[1], 'wb')"])
def test_accept_owns_an_input_and_output_and_drains_them(adopted):
    (input, toServer), (fromServer, output) = os.pipe(), os.pipe()
    with accepting(f"server.accept({adopted})", *map(numberedHigh, (input, output))) as process:
        with open(toServer, "wb") as requests:
            requests.write(callLine(1, "text", size=3, after=0.1))
        with open(fromServer, "rb") as replies:
            assert textsIn(replies.read()) == {1: "xxx"}
        assert process.stdout.read() == "closed\n"


def test_a_broken_output_is_an_error_and_then_a_close():
    (input, toServer), (fromServer, output) = os.pipe(), os.pipe()
    descriptors = map(numberedHigh, (input, output))
    with open(toServer, "wb"), accepting("server.accept(*given)", *descriptors) as process:
        os.close(fromServer)
        assert process.stdout.read() == "failed\nclosed\n"


def test_accept_refuses_what_it_cannot_serve_and_leaves_it_open():
    server = Server([])
    with open(os.devnull, "r+b") as file:
        for alone in (file, file.fileno()):
            with pytest.raises(TypeError, match="both an input and an output"):
                server.accept(alone)
        with pytest.raises(ValueError, match="one descriptor"):
            server.accept(file, file)
        assert file.read() == b""
