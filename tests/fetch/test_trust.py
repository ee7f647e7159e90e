"""Whom a TLS connection trusts, on each kind of system and by each way of connecting."""

import re
import ssl

import certifi
import pytest
from OpenSSL import SSL
from pytest_twisted import ensureDeferred
from twisted.internet import ssl as twistedSSL
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHandshakeListener
from twisted.internet.protocol import Factory, Protocol
from zope.interface import implementer

from tests.support.certificates import selfSigned
from tests.support.programs import ROOT
from twisted_mcp._client.connecting import _endpoint
from twisted_mcp._cluster.redisaddress import Address
from twisted_mcp._fetch import tls
from twisted_mcp._fetch.proxy import agentThrough
from twisted_mcp._fetch.routes import Route
from twisted_mcp._platform import authorities


def _get(agent, port):
    agent.request(b"GET", b"https://localhost:%d/" % port).addErrback(lambda _: None)


def _open(endpoint):
    endpoint.connect(Factory.forProtocol(Protocol))


WAYS = {
    "route": lambda reactor, port: _get(
        Route().agentFor(reactor, f"https://localhost:{port}", None, set()), port
    ),
    "agent": lambda reactor, port: _get(agentThrough(None, reactor), port),
    "redis": lambda reactor, port: _open(
        Address.parse(f"rediss://localhost:{port}").endpoint(reactor)
    ),
    "lines": lambda reactor, port: _open(_endpoint(reactor, f"tls:localhost:{port}")),
}


async def isTrusted(pem, way):
    from twisted.internet import reactor

    outcome = Deferred()

    @implementer(IHandshakeListener)
    class Greeter(Protocol):
        isGreeted = False

        def handshakeCompleted(self):
            self.isGreeted = True
            self.transport.loseConnection()

        def connectionLost(self, reason):
            outcome.callback(self.isGreeted)

    options = twistedSSL.PrivateCertificate.loadPEM(pem.read_bytes()).options()
    port = reactor.listenSSL(0, Factory.forProtocol(Greeter), options, interface="127.0.0.1")
    try:
        way(reactor, port.getHost().port)
        return await outcome
    finally:
        await port.stopListening()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a system, and gives a certificate from each of its lists and one from none."""
    pems = {each: tmp_path / f"{each}.pem" for each in ("openssl", "python", "mozilla", "nobody")}
    for name, each in pems.items():
        selfSigned(each, f"CN=localhost,O={name}")
    (tmp_path / "empty").mkdir()
    realPaths = SSL.Context.set_default_verify_paths

    def become(system, **variables):
        for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(tmp_path / value))
        monkeypatch.setattr(authorities, "MACOS", system == "macOS")
        monkeypatch.setattr(authorities, "WINDOWS", system == "Windows")
        paths = ssl.get_default_verify_paths()._replace(
            cafile=None if system == "bare" else "cert.pem", capath=str(tmp_path / "empty")
        )
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
        monkeypatch.setattr(certifi, "where", lambda: str(pems["mozilla"]))
        monkeypatch.setattr(
            ssl.SSLContext,
            "load_default_certs",
            lambda self: self.load_verify_locations(pems["python"]),
        )
        monkeypatch.setattr(
            SSL.Context,
            "set_default_verify_paths",
            realPaths if variables else lambda self: self.load_verify_locations(pems["openssl"]),
        )
        tls._furtherTrust.cache_clear()
        return pems

    yield become
    tls._furtherTrust.cache_clear()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("system", "variables", "expected"),
    [
        ("Linux", {}, "openssl"),
        ("bare", {}, "openssl python mozilla"),
        ("macOS", {}, "openssl python mozilla"),
        ("Windows", {}, "openssl python mozilla"),
        ("macOS", {"SSL_CERT_FILE": "nobody.pem"}, "nobody"),
        ("Windows", {"SSL_CERT_DIR": "empty"}, ""),
    ],
)
@ensureDeferred
async def test_each_system_trusts_its_own_lists(machine, way, system, variables, expected):
    pems = machine(system, **variables)
    assert [name for name in pems if await isTrusted(pems[name], WAYS[way])] == expected.split()


@ensureDeferred
async def test_a_trust_root_replaces_every_list(machine):
    pems = machine("macOS")
    root = twistedSSL.Certificate.loadPEM(pems["nobody"].read_bytes())

    def way(reactor, port):
        _get(agentThrough(None, reactor, root), port)

    assert [name for name in pems if await isTrusted(pems[name], way)] == ["nobody"]


def test_no_other_module_chooses_whom_to_trust():
    choosing = re.compile(r"optionsForClientTLS\(|BrowserLikePolicy|platformTrust\(")
    sources = (ROOT / "twisted_mcp").rglob("*.py")
    assert [each.name for each in sources if choosing.search(each.read_text("utf-8"))] == ["tls.py"]
