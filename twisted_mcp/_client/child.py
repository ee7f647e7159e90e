"""A child process in a process group of its own, so that its children can be ended with it."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import IO, Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import connectionDone

from .._async.cancellation import atMost
from .._async.internals import childPipe
from .._async.once import Once
from .._async.threads import NoThread, startDaemon
from .._async.timers import sleep

# How long a server gets to exit after the end of its input, and again after SIGTERM.
GRACE_SECONDS = 2.0
_CHECK_SECONDS = 0.02
# More than a pipe can hold, so that one read empties it.
_LEFTOVER_BYTES = 2**20


class Child:
    """A server's process, with its pipes on the reactor.

    `readers` has the function that takes the bytes of each output, by its descriptor's number.
    `reactor.spawnProcess` will not do: it cannot start a process group or report a failed exec.
    """

    def __init__(
        self,
        reactor: Any,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str | os.PathLike[str] | None,
        readers: Mapping[int, Callable[[bytes], object]],
    ) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            command, 0, None, pipe, pipe, pipe, env=env, cwd=cwd, start_new_session=True
        )
        self.pid = process.pid
        self._reactor = reactor
        try:
            # A thread, since a reactor may run without a handler for SIGCHLD.
            startDaemon("twisted_mcp child", self._wait)
        except NoThread:
            with process:
                self._signal(signal.SIGKILL)
            raise
        self._readers = readers
        assert process.stdin and process.stdout and process.stderr
        self._files: dict[int, IO[bytes]] = {0: process.stdin, 1: process.stdout, 2: process.stderr}
        self.stdin = childPipe(reactor, self, 0, process.stdin.fileno())
        self._pipes: dict[int, Any] = {0: self.stdin}
        for number in (1, 2):
            self._pipes[number] = childPipe(reactor, self, number, self._files[number].fileno())
        self.status: int | None = None
        self.outputClosed: Once[None] = Once()
        self.exited: Once[None] = Once()
        # Whether closing its input was not enough to end it, so that it had to be sent a signal.
        self.signalled = False
        self._stopped: Once[None] | None = None

    def childDataReceived(self, number: int, data: bytes) -> None:
        self._readers[number](data)

    def childConnectionLost(self, number: int, reason: object) -> None:
        if self._pipes.pop(number, None) is not None:
            self._files[number].close()
            if number == 1:
                self.outputClosed.fire(None)

    def flush(self) -> None:
        """Write what the pipe will take now. A broken pipe is left for the reactor to report."""
        if 0 in self._pipes and self._stopped is None:
            self.stdin.doWrite()

    def stop(self) -> Deferred[None]:
        """Close its input, then send its group SIGTERM and SIGKILL. Fires once it has exited."""
        if self._stopped is None:
            self._stopped = Once()
            Deferred.fromCoroutine(self._stop()).addBoth(self._stopped.fire)
        return self._stopped.wait()

    async def _stop(self) -> None:
        if 0 in self._pipes:
            self.stdin.unregisterProducer()
            self.stdin.loseConnection()
        await atMost(self._reactor, GRACE_SECONDS, self.exited.wait())
        self.signalled = not self.exited.happened
        deadline = monotonic() + GRACE_SECONDS
        remains = self._signal(signal.SIGTERM)
        while remains and monotonic() < deadline:
            await sleep(self._reactor, _CHECK_SECONDS)
            remains = self._signal(0)
        if remains:
            self._signal(signal.SIGKILL)
        await atMost(self._reactor, GRACE_SECONDS, self.exited.wait())

    def _signal(self, number: int) -> bool:
        """Signal the group, and say whether any of it is left. Signal 0 only asks."""
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _wait(self) -> None:
        self._reactor.callFromThread(self._exited, self._process.wait())

    def _exited(self, status: int) -> None:
        self.status = status
        # Its own children may hold the pipes open, so take what is there and wait for no more.
        for number in (2, 1):
            if number in self._pipes:
                with suppress(BlockingIOError):
                    left = os.read(self._files[number].fileno(), _LEFTOVER_BYTES)
                    self.childDataReceived(number, left)
        for pipe in list(self._pipes.values()):
            pipe.connectionLost(connectionDone)
        self.exited.fire(None)
