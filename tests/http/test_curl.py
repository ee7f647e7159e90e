"""curl, straight to our listener and through nginx, and over HTTP/2 to a resource in a Site."""

import json
import subprocess
import sys

import pytest

from ..support.certificates import selfSigned
from ..support.nginx import nginx
from ..support.programs import freePort, program, running
from ..support.schemas import STATELESS
from ..support.wire import requestLine
from .processes import serving

TOKEN = "t" * 2**16
AS_ANN = ["-H", "Authorization: Bearer secret-of-ann-0123456789"]
SITE = """
import sys
from twisted.internet import endpoints, reactor
from twisted.logger import globalLogBeginner, textFileLogObserver
from twisted.web.resource import EncodingResourceWrapper, Resource
from twisted.web.server import GzipEncoderFactory, Site
from tests.http.toolset import tools
from twisted_mcp import Server
from twisted_mcp.web import LimitedRequest, MCPResource

class Small(LimitedRequest):
    maxBodyBytes = 2000

root = Resource()
root.putChild(b"mcp", EncodingResourceWrapper(MCPResource(Server(tools)), [GzipEncoderFactory()]))
endpoints.serverFromString(reactor, sys.argv[1]).listen(Site(root, requestFactory=Small))
globalLogBeginner.beginLoggingTo([textFileLogObserver(sys.stdout)])
reactor.run()
"""


def curlFor(url, *options, tool="echo", **arguments):
    """The command, and its input."""
    headers = [f"MCP-Protocol-Version: {STATELESS}", "Mcp-Method: tools/call", f"Mcp-Name: {tool}"]
    command = [program("curl"), "-sS", "--noproxy", "*", "-m", "30", "--data-binary", "@-"]
    command += [f"-H{each}" for each in [*headers, "Content-Type: application/json"]]
    command += ["-w", "%{stderr}%{http_code} %{http_version} %{num_connects}\n", *options, url]
    meta = {"progressToken": 1}
    return command, requestLine(7, "tools/call", name=tool, arguments=arguments, _meta=meta)


def curl(url, *options, **call):
    """The status, the version of HTTP and the connections made, for each URL, and the bodies."""
    command, body = curlFor(url, *options, **call)
    done = subprocess.run(command, input=body, capture_output=True)
    return done.stderr.decode().splitlines(), done.stdout.decode()


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("curl") / "tokens"
    tokens.write_text(f"secret-of-ann-0123456789 ann\n{TOKEN} bob")
    resource = ["--resource", "https://mcp.example.com/shop/mcp"]
    with serving("--token-file", tokens, *resource, stdout=subprocess.PIPE) as process:
        yield process
        process.terminate()
        assert b"Traceback" not in process.stdout.read()


@pytest.fixture(scope="module", params=["straight", "nginx"])
def url(request, listener, tmp_path_factory):
    if request.param == "straight":
        yield listener.url
    else:
        with nginx(tmp_path_factory.mktemp("curl"), [listener.port]) as port:
            yield f"http://127.0.0.1:{port}/shop/mcp"


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--http1.0"],
        ["--http2"],
        ["-HTransfer-Encoding: chunked"],
        ["-HExpect: 100-continue", "--expect100-timeout", "60"],
    ],
    ids=["plain", "1.0", "upgrade", "chunked", "expect"],
)
def test_each_way_of_sending_gets_whole_answers_and_streams(url, options):
    for text in ("small", "x" * 3_000_000):
        _, body = curl(url, *AS_ANN, *options, text=text)
        assert json.loads(body)["result"]["content"][0]["text"] == text
    _, body = curl(url, *AS_ANN, *options, tool="slow", seconds=0.05)
    assert body.count("data: ") == 2 and body.endswith("}\n\n")


def test_a_connection_is_kept_after_an_answer_a_stream_and_a_refusal(url):
    assert curl(url, *AS_ANN, url, text="a")[0] == ["200 1.1 1", "200 1.1 0"]
    assert curl(url, *AS_ANN, url, tool="slow", seconds=0)[0] == ["200 1.1 1", "200 1.1 0"]
    assert curl(url, url, text="a")[0] == ["401 1.1 1", "401 1.1 0"]


@pytest.mark.parametrize("expect", ["Expect:", "Expect: 100-continue"])
def test_a_stranger_with_a_large_body_is_told_why(url, expect):
    [outcome], body = curl(url, "-H", expect, text="x" * 8_000_000)
    assert outcome.startswith("401") and "Authorization: Bearer" in body


def test_a_token_of_64_kibibytes_is_taken_and_a_longer_head_is_told_the_limit(listener):
    assert '"bob"' in curl(listener.url, f"-HAuthorization: Bearer {TOKEN}", tool="whoami")[1]
    [outcome], body = curl(listener.url, f"-HA: {TOKEN}", f"-HB: {TOKEN}")
    assert outcome.startswith("431") and "98304 bytes" in body


def test_over_http_2_a_site_refuses_a_large_body_and_serves_on(tmp_path):
    selfSigned(pem := tmp_path / "server.pem")
    port = freePort()
    command = [sys.executable, "-c", SITE, f"ssl:{port}:privateKey={pem}:interface=127.0.0.1"]
    url, options = f"https://localhost:{port}/mcp", ["--http2", "--compressed", "--cacert", pem]
    with running(command, port, stdout=subprocess.PIPE) as process:
        for more in ([], ["-HTransfer-Encoding: chunked"], ["-HExpect: 100-continue"]):
            outcomes, body = curl(url, *options, *more, text="x" * 300_000)
            assert outcomes == ["413 2 1"]
            assert "maxBodyBytes" in json.loads(body)["error"]["message"]
        assert curl(url, *options, url, text="x" * 5000)[0] == ["413 2 1", "413 2 0"]
        assert "hello" in curl(url, *options, text="hello")[1]
        slow, body = curlFor(url, *options, "-N", tool="slow", seconds=60)
        with running(slow, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as leaving:
            leaving.stdin.write(body)
            leaving.stdin.close()
            assert any(b"notifications/progress" in line for line in leaving.stdout)
            assert leaving.poll() is None
        process.terminate()
        assert b"Traceback" not in process.stdout.read()
