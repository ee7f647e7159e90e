"""Every use of what Twisted does not make public.

Each function says why there is no public way. Each has a test that fails if Twisted changes.
"""

import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import globalLogBeginner
from twisted.python.failure import Failure


def asyncioLoopOf(reactor: Any) -> Any:
    """The event loop of an asyncio reactor, or `None` for any other.

    `asyncio.get_running_loop` will not do, since start-up hooks begin before the reactor runs.
    """
    return getattr(reactor, "_asyncioEventloop", None)


def hasBegunLogging(beginner: Any = globalLogBeginner) -> bool:
    """Whether the program has chosen where its log goes. Choosing again would log a warning."""
    return getattr(beginner, "_temporaryObserver", None) is None


def descriptorsOf(transport: Any) -> tuple[int, int] | None:
    """The input and the output of a POSIX `StandardIO`, whose addresses say nothing of them."""
    try:
        return transport._reader.fileno(), transport._writer.fileno()
    except AttributeError:
        return None


def peerHasLeft(request: Any) -> bool:
    """Whether a twisted.web request has lost its connection.

    `notifyFinish` tells only those who asked beforehand, and under Klein the peer can leave
    before a resource is first called.
    """
    return bool(request._disconnected)


def sendUnencoded(request: Any) -> None:
    """Have a twisted.web request that is under an `EncodingResourceWrapper` write plain bytes.

    Its encoder cannot be flushed, so it would hold back each event until the stream had ended.
    """
    if request._encoder is not None:
        request._encoder = None
        request.responseHeaders.removeHeader(b"Content-Encoding")


def writeAtOnce(transport: Any, data: bytes) -> None:
    """Write to a plain socket or a pipe now if nothing is waiting, and buffer only the rest.

    `write` always waits for the reactor's next turn, which costs two more system calls.
    """
    if transport.connected and not (transport.dataBuffer or transport._tempDataBuffer):
        sent = transport.writeSomeData(data)
        # An error is left for the transport to meet again, and to report.
        if type(sent) is int:
            data = data[sent:]
    if data:
        transport.write(data)


def writerOf(transport: Any) -> Any:
    """The pipe that a POSIX `StandardIO` writes to, for `writeAtOnce`."""
    return transport._writer


def enlargeTransfers(transport: Any, size: int) -> None:
    """Have a socket, perhaps under TLS, write up to `size` bytes in a turn, and not 128 KiB."""
    getattr(transport, "transport", transport).SEND_LIMIT = size


def bufferedIn(transport: Any) -> int:
    """How many bytes a plain socket or a pipe has yet to give to the system."""
    return int(len(transport.dataBuffer) - transport.offset + transport._tempDataLen)


def sendPromptly(transport: Any) -> None:
    """Have a TCP socket send each write at once. Any other transport is left as it is.

    A UNIX socket has the method and refuses, and macOS refuses once the peer has reset.
    """
    with suppress(AttributeError, OSError):
        transport.setTcpNoDelay(True)


def keepLittleUnsent(transport: Any) -> None:
    """Keep a TCP socket, perhaps under TLS, from taking megabytes that it cannot yet send.

    A slow reader would otherwise seem to stand still. Windows lacks the option, and takes little.
    """
    with suppress(AttributeError, OSError):
        handle = getattr(transport, "transport", transport).getHandle()
        handle.setsockopt(socket.IPPROTO_TCP, getattr(socket, "TCP_NOTSENT_LOWAT"), 2**17)  # noqa: B009


def silencePool(pool: Any) -> None:
    """Keep an `HTTPConnectionPool` from logging two lines for every connection."""
    pool._factory = type(pool._factory.__name__, (pool._factory,), {"noisy": False})


def poolOnlyLasting(pool: Any) -> None:
    """Keep an `HTTPConnectionPool` from reusing a connection that the server is about to close.

    Twisted knows only `Connection: close` in lower case, and not that HTTP/1.0 implies it. It
    keeps that header from us, and pools a connection before we have seen an empty response.
    Nor does it heed that the pool has ceased to be `persistent` since the request was sent.
    """
    keep = pool._putConnection

    def put(key: Any, connection: Any) -> None:
        parser = connection._parser
        said = b",".join(parser.connHeaders.getRawHeaders(b"connection", [])).lower()
        isOld = parser.response.version[1:] < (1, 1) and b"keep-alive" not in said
        if b"close" in said or isOld or not pool.persistent:
            connection.transport.loseConnection()
        else:
            keep(key, connection)

    pool._putConnection = put


def boundHeads(pool: Any, limit: int) -> None:
    """Have an `HTTPConnectionPool` fail a request whose response has over `limit` bytes of head.

    Twisted bounds each line, but keeps any number of them, and shows us none until the last.
    Its connections also suit a body that is written only as fast as it is taken: Twisted would
    keep a response from us until all of that had gone, which is never if it has been refused.
    """
    from twisted.web._newclient import HEADER, STATUS, HTTP11ClientProtocol

    class Bounded(HTTP11ClientProtocol):
        """Counts the bytes of each head, with those of any interim responses before it."""

        _headBytes = 0

        def connectionMade(self) -> None:
            super().connectionMade()
            keepLittleUnsent(self.transport)

        def request(self, request: Any) -> Any:
            self._headBytes = 0
            return super().request(request)

        def dataReceived(self, data: bytes) -> None:
            reading = self._parser
            super().dataReceived(data)
            # These bytes may have ended a response, and the next request may have begun.
            if reading and reading is self._parser and reading.state in (STATUS, HEADER):
                self._headBytes += len(data)
                if self._headBytes > limit:
                    self._giveUp(Failure(ValueError(f"its headers are over {limit} bytes")))
            elif reading and reading is self._parser and self.state == "TRANSMITTING":
                self._takeEarlyResponse()

        def _takeEarlyResponse(self: Any) -> None:
            self._state, self._currentRequest.persistent = "WAITING", False
            self._responseDeferred.chainDeferred(self._finishedRequest)

    def buildProtocol(factory: Any, address: object) -> Bounded:
        return Bounded(factory._quiescentCallback)

    pool._factory = type(pool._factory.__name__, (pool._factory,), {"buildProtocol": buildProtocol})


def trustingAlso(first: Any, second: Any) -> Any:
    """A `trustRoot` with the authorities of two. Twisted takes the system's or a list, not both."""
    from twisted.internet._sslverify import IOpenSSLTrustRoot
    from zope.interface import directlyProvides

    def add(context: Any) -> None:
        first._addCACertsToContext(context)
        second._addCACertsToContext(context)

    both = SimpleNamespace(_addCACertsToContext=add)
    directlyProvides(both, IOpenSSLTrustRoot)
    return both


@contextmanager
def trustingByDefault(trustRoot: Any) -> Iterator[None]:
    """For `clientFromString`, which takes authorities only as a folder with a file for each."""
    from twisted.internet import _sslverify

    usual, _sslverify.platformTrust = _sslverify.platformTrust, lambda: trustRoot
    try:
        yield
    finally:
        _sslverify.platformTrust = usual


def isNotHTTP(failure: Failure) -> bool:
    """Whether an `Agent` failed since its peer speaks something else. The classes are private."""
    return type(failure.value).__name__ in ("ParseError", "BadResponseVersion")


def failureSoFar(deferred: Deferred[Any]) -> Failure | None:
    """The failure that `deferred` holds now, if any. Looking does not count as handling it."""
    result = getattr(deferred, "result", None)
    return result if isinstance(result, Failure) else None


def takeStatusPipe(twistdOptions: Any) -> int | None:
    """The descriptor on which a daemon's parent waits for `b"0"`, or `b"1 "` and a reason.

    Once it is taken, twistd no longer reports success as soon as the services have started.
    """
    pipe: int | None = twistdOptions.pop("statusPipe", None)
    return pipe


def preferKqueue() -> None:
    """Make kqueue the default reactor, in place of macOS's `select`, which is for few sockets.

    Installing it would rule out asyncio, and waiting would let a toolset import the default.
    It is not for stdio: it takes no /dev/null, and never reports the end of a file or a FIFO.
    """
    from twisted.internet import default, kqreactor

    default.install = kqreactor.install


def wakeAtSignals(reactor: Any) -> Callable[[], object]:
    """Have Ctrl-C wake an idle reactor on Windows, as it does elsewhere. Gives the way to undo it.

    A signal does not end a `select` there, so Python is to write to the reactor's own socket.
    """
    if sys.platform == "win32":
        # Only the main thread has signals, and not every reactor has that socket.
        with suppress(ValueError, AttributeError):
            previous = signal.set_wakeup_fd(reactor.waker.w.fileno(), warn_on_full_buffer=False)
            return partial(signal.set_wakeup_fd, previous)
    return lambda: None


def childPipe(reactor: Any, owner: Any, number: int, descriptor: int) -> Any:
    """A transport for the pipe that is descriptor `number` of a child process.

    These are the undocumented parts of `spawnProcess`, which cannot start a process group.
    `owner` gets `childDataReceived(number, data)` and `childConnectionLost(number, reason)`.
    """
    from twisted.internet.process import ProcessReader, ProcessWriter

    return (ProcessReader if number else ProcessWriter)(reactor, owner, number, descriptor)
