"""A host that launches a real server, and a client on a real socket."""

import json
import os
import select
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from textwrap import dedent

from tests.support.programs import BIN, ROOT, TWISTD, environment
from tests.support.wire import callLine, textOf

PATIENCE = 30
TWIST = str(BIN / "twist")
PYTHON = str(BIN / "python")
TOOLSET = str(Path(__file__).with_name("toolset.py"))
SERVE = ["mcp", "--toolset", TOOLSET]


def script(source):
    """The command that runs `source`, with the unruly toolset as `tools`."""
    prelude = f"import sys; sys.path.append({str(ROOT)!r})\n"
    return [PYTHON, "-c", prelude + "from tests.streams.toolset import tools\n" + dedent(source)]


def run(command, folder, input=b"", **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(
        command, input=input, cwd=folder, env=environment(), timeout=PATIENCE, **options
    )


def messagesIn(output):
    assert output.endswith(b"\n") or not output
    return [json.loads(line) for line in output.splitlines()]


def textsIn(output):
    return {message["id"]: textOf(message["result"]) for message in messagesIn(output)}


class Client:
    """Lines through `send` and `receive`, which give and take bytes."""

    def __init__(self, send, receive):
        self.send = send
        self._receive = receive
        self._buffer = bytearray()

    def read(self):
        """The next message, or `None` at the end of output."""
        while (end := self._buffer.find(b"\n")) < 0:
            data = self._receive()
            if not data:
                assert not self._buffer, "the last message was cut short"
                return None
            self._buffer += data
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        return json.loads(line)

    def call(self, name, /, **arguments):
        self.send(callLine("call", name, **arguments))
        reply = self.read()
        assert reply["id"] == "call", reply
        return textOf(reply["result"])

    def start(self, id, name, **arguments):
        """Send a call that takes time, and return once the server has read it."""
        self.send(callLine(id, name, **arguments))
        assert self.call("add", a=1, b=1) == "2"


def clientOn(connected):
    connected.settimeout(PATIENCE)
    return Client(connected.sendall, lambda: connected.recv(2**20))


class Host(Client):
    def __init__(self, process, input, output, errors):
        super().__init__(self._write, self._read)
        self.process, self.input, self.output, self._errors = process, input, output, errors

    def log(self):
        return os.pread(self._errors.fileno(), 2**20, 0).decode()

    def wait(self):
        return self.process.wait(PATIENCE)

    def _write(self, data):
        self.input.write(data)
        self.input.flush()

    def _read(self):
        assert select.select([self.output], [], [], PATIENCE)[0], f"silence; {self.log()}"
        return os.read(self.output.fileno(), 2**20)


def pipe():
    return os.pipe()


def sockets():
    """What Node gives its children."""
    return tuple(each.detach() for each in socket.socketpair())


@contextmanager
def launched(folder, command=(TWISTD, *SERVE), channel=pipe, **variables):
    (theirInput, input), (output, theirOutput) = channel(), channel()
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile("a+b"))
        ours = stack.enter_context(open(input, "wb")), stack.enter_context(open(output, "rb"))
        process = subprocess.Popen(
            command,
            stdin=theirInput,
            stdout=theirOutput,
            stderr=errors,
            cwd=folder,
            env=environment(**variables),
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        os.close(theirInput)
        os.close(theirOutput)
        yield Host(process, *ours, errors)


def peakMegabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
