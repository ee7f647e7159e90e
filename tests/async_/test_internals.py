"""Each use of Twisted's private parts, against the real thing, so that a change there shows."""

import asyncio
import os
import socket
from io import StringIO
from types import SimpleNamespace

import pytest_twisted
from twisted.internet.asyncioreactor import AsyncioSelectorReactor
from twisted.internet.defer import Deferred, fail, succeed
from twisted.internet.endpoints import TCP4ServerEndpoint
from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Factory, Protocol
from twisted.internet.stdio import StandardIO
from twisted.internet.task import Clock
from twisted.internet.tcp import Server
from twisted.internet.testing import MemoryReactor
from twisted.logger import LogBeginner, LogPublisher, capturedLogs, formatEvent
from twisted.python.failure import Failure
from twisted.scripts._twistd_unix import UnixApplicationRunner
from twisted.scripts.twistd import ServerOptions
from twisted.web.client import Agent, HTTPConnectionPool, ResponseFailed
from twisted.web.resource import EncodingResourceWrapper, Resource
from twisted.web.server import GzipEncoderFactory, Request, Site
from twisted.web.test.requesthelper import DummyChannel

from twisted_mcp._async import internals


def test_asyncio_loop_of():
    loop = asyncio.new_event_loop()
    reactor = AsyncioSelectorReactor(loop)
    try:
        assert internals.asyncioLoopOf(reactor) is loop
        assert internals.asyncioLoopOf(Clock()) is None
    finally:
        reactor.waker.connectionLost(Failure(ConnectionDone()))
        loop.close()


def test_has_begun_logging():
    stand = SimpleNamespace(stdout=StringIO(), stderr=StringIO(), showwarning=None)
    beginner = LogBeginner(LogPublisher(), StringIO(), stand, stand)
    assert not internals.hasBegunLogging(beginner)
    beginner.beginLoggingTo([], redirectStandardIO=False)
    assert internals.hasBegunLogging(beginner)


def test_peer_has_left():
    request = Request(DummyChannel())
    assert not internals.peerHasLeft(request)
    request.connectionLost(Failure(ConnectionDone()))
    assert internals.peerHasLeft(request)


def test_send_unencoded():
    request = Request(channel := DummyChannel())
    request.requestHeaders.setRawHeaders(b"Accept-Encoding", [b"gzip"])
    request.render = lambda resource: None
    channel.site = Site(root := Resource())
    root.putChild(b"", EncodingResourceWrapper(Resource(), [GzipEncoderFactory()]))
    request.gotLength(0)
    request.requestReceived(b"GET", b"/", b"HTTP/1.1")
    assert request.responseHeaders.hasHeader(b"Content-Encoding")
    internals.sendUnencoded(request)
    request.write(b"plain")
    written = channel.transport.written.getvalue()
    assert b"plain" in written and b"gzip" not in written


def test_write_at_once():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        transport = Server(ours, Protocol(), ("127.0.0.1", 1), None, 0, MemoryReactor())
        internals.writeAtOnce(transport, b"now")
        assert theirs.recv(100, socket.MSG_DONTWAIT) == b"now"
        # Nothing overtakes what is waiting, before the transport's own write or after it.
        internals.writeAtOnce(transport, b"a" * 2**20)
        received = b""
        for letter in (b"b", b"c"):
            received += theirs.recv(2**20)
            internals.writeAtOnce(transport, letter)
            transport.doWrite()
        while len(received) < 2**20 + 2:
            transport.doWrite()
            received += theirs.recv(2**20)
        assert received == b"a" * 2**20 + b"bc"


def test_enlarge_transfers():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        transport = Server(ours, Protocol(), ("127.0.0.1", 1), None, 0, MemoryReactor())
        internals.enlargeTransfers(transport, 3)
        transport.write(b"abcdef")
        transport.doWrite()
        assert theirs.recv(100) == b"abc"


def test_failure_so_far():
    failed = fail(KeyError())
    assert internals.failureSoFar(failed).check(KeyError)
    failed.addErrback(lambda failure: None)
    assert [internals.failureSoFar(each) for each in (failed, succeed(1), Deferred())] == [None] * 3


class Greeter(Protocol):
    def dataReceived(self, data):
        self.transport.write(b"SSH-2.0-OpenSSH\r\n")
        self.transport.loseConnection()


@pytest_twisted.ensureDeferred
async def test_is_not_http_and_silence_pool():
    from twisted.internet import reactor

    factory = Factory.forProtocol(Greeter)
    factory.noisy = False
    port = await TCP4ServerEndpoint(reactor, 0, interface="127.0.0.1").listen(factory)
    place = f"127.0.0.1:{port.getHost().port}"

    async def linesLogged(pool):
        with capturedLogs() as events:
            try:
                await Agent(reactor, pool=pool).request(b"GET", f"http://{place}/".encode())
            except ResponseFailed as error:
                assert internals.isNotHTTP(error.reasons[0])
                # The reactor is shared, and what other tests began may log meanwhile.
                return sum(place in formatEvent(each) for each in events)
        raise AssertionError("it was taken for HTTP")

    quiet = HTTPConnectionPool(reactor)
    internals.silencePool(quiet)
    try:
        assert await linesLogged(quiet) == 0
        assert await linesLogged(HTTPConnectionPool(reactor)) > 0
    finally:
        await port.stopListening()
    assert not internals.isNotHTTP(Failure(ConnectionDone()))


def test_take_status_pipe(monkeypatch):
    options = ServerOptions()
    options.parseOptions(["--pidfile", ""])
    runner = UnixApplicationRunner(options)
    monkeypatch.setattr(runner, "daemonize", lambda reactor: 7)
    monkeypatch.setattr(os, "umask", lambda mask: 0)
    runner.setupEnvironment(None, ".", False, None, "")
    assert [internals.takeStatusPipe(options) for _ in range(2)] == [7, None]


@pytest_twisted.ensureDeferred
async def test_child_pipe():
    from twisted.internet import reactor

    received, lost = [], {0: Deferred(), 1: Deferred()}
    owner = SimpleNamespace(
        childDataReceived=lambda number, data: received.append((number, data)),
        childConnectionLost=lambda number, reason: lost[number].callback(None),
    )
    reading, writing = os.pipe()
    internals.childPipe(reactor, owner, 1, reading)
    writer = internals.childPipe(reactor, owner, 0, writing)
    writer.write(b"hello")
    writer.loseConnection()
    await lost[0]
    # Closing the descriptors is left to the owner.
    os.close(writing)
    await lost[1]
    os.close(reading)
    assert received == [(1, b"hello")]


def test_writer_of():
    input, output = os.pipe()
    transport = StandardIO(Protocol(), input, output, reactor=MemoryReactor())
    internals.writeAtOnce(internals.writerOf(transport), b"now")
    assert os.read(input, 100) == b"now"
    os.close(input)
    os.close(output)


def test_descriptors_of():
    input, output = os.pipe()
    transport = StandardIO(Protocol(), input, output, reactor=MemoryReactor())
    assert internals.descriptorsOf(transport) == (input, output)
    assert internals.descriptorsOf(DummyChannel.TCP()) is None
    os.close(input)
    os.close(output)
