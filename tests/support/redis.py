"""A real redis-server on loopback, and just enough of a client to look into it."""

import os
import socket
import subprocess

from .programs import freePort, isListening, program, waitFor


class Redis:
    """A context manager. Between `kill` and `start` it keeps its port and its folder.

    MCP_REDIS_SERVER names another program to run, such as valkey-server.
    """

    def __init__(self, folder, *options, persistent=False, tls=False):
        self.port = freePort()
        self.url = f"redis://127.0.0.1:{self.port}"
        folder = folder / f"redis-{self.port}"
        folder.mkdir()
        self._command = [
            program(os.environ.get("MCP_REDIS_SERVER", "redis-server")),
            *("--bind", "127.0.0.1", "--dir", str(folder), "--save", "", "--logfile", "log"),
            *(("--port", "0", "--tls-port") if tls else ("--port",)),
            str(self.port),
            *(("--appendonly", "yes", "--appendfsync", "always") if persistent else ()),
            *map(str, options),
        ]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *details):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command)
        waitFor(lambda: self.process.poll() is not None or isListening(self.port))
        assert self.process.poll() is None, f"{self._command} exited"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def command(self, *words):
        """The reply as text, if it is a single value."""
        words = [str(word).encode() for word in words]
        framed = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        with socket.create_connection(("127.0.0.1", self.port), 30) as connection:
            connection.sendall(b"*%d\r\n%b" % (len(words), framed))
            with connection.makefile("rb") as reply:
                line = reply.readline().decode().strip()
                assert not line.startswith("-"), line
                if line == "$-1":
                    return None
                return reply.read(int(line[1:])).decode() if line[0] == "$" else line[1:]
