"""`twistd mcp --http`, with real sockets and signals."""

import json
import socket
import ssl
import stat
import subprocess
from http.client import HTTPConnection, HTTPSConnection

import pytest

from ..auth.issuer import AUDIENCE, ISSUER, Issuer
from ..http.processes import TOOLSET, bearer, call, command, connect, post, serving
from ..support.certificates import selfSigned
from ..support.programs import environment, freePort, running, waitFor
from ..support.proxy import tinyproxy
from .refusals import refusalOf

TOKEN = "secret-of-ann-0123456789"
TRUST = ["--issuer", ISSUER, "--resource", AUDIENCE]
ECHO = {"name": "echo", "arguments": {"text": "hello"}}
LARGE = {"name": "echo", "arguments": {"text": "x" * 5_000_000}}


def test_sigterm_drains_calls_ends_streams_and_exits():
    with (
        serving(stdout=subprocess.PIPE) as process,
        connect(process.port) as calling,
        connect(process.port) as listening,
        connect(process.port) as idle,
    ):
        idle.connect()
        stream = post(listening, "subscriptions/listen", {"notifications": {}})
        slow = post(calling, "tools/call", {"name": "slow", "arguments": {"seconds": 1}})
        process.terminate()
        assert b'"done"' in slow.read()
        assert b'"resultType":"complete"' in stream.read()
        assert process.wait(30) in (0, -15)
        assert b"Traceback" not in process.stdout.read()


def test_a_sender_of_too_much_sees_the_refusal():
    with serving("--max-line-bytes", 1000) as process:
        status, body = call(process.port, "echo", text="x" * 8_000_000)
    assert status == 413 and "--max-line-bytes" in body


def test_a_connection_goes_on_after_answers_that_fill_its_buffer():
    with serving() as process, connect(process.port) as connection:
        for _ in range(3):
            assert len(post(connection, "tools/call", LARGE).read()) > 5_000_000


def test_the_flags_for_hosts_origins_and_tokens_and_nothing_written_holds_a_token(tmp_path):
    (tmp_path / "tokens").write_text(f"{TOKEN} ann use\n{TOKEN}2 eve\n")
    flags = ["--token-file", tmp_path / "tokens", "--scope", "use", "--log-requests"]
    flags += ["--allow-host", "mcp.example.com", "--allow-origin", "https://app.example.com"]
    with serving(*flags, "--trace", tmp_path / "trace", stdout=subprocess.PIPE) as process:
        good = bearer(TOKEN) | {"Host": "mcp.example.com", "Origin": "https://app.example.com"}
        assert '"ann"' in call(process.port, "whoami", good)[1]
        wrong = [bearer(TOKEN + "3"), bearer(TOKEN + "2"), {"Host": "x"}, {"Origin": "http://x"}]
        statuses = [call(process.port, "whoami", good | each)[0] for each in wrong]
        assert statuses == [401, 403, 421, 403]
        process.terminate()
        written = process.stdout.read().decode() + (tmp_path / "trace").read_text()
    assert "whoami" in written and TOKEN not in written


def test_the_flags_for_jwts():
    with Issuer() as issuer:
        flags = ["--jwks", issuer.url, "--issuer", ISSUER, "--resource", AUDIENCE]
        with serving(*flags, "--algorithm", "ES256") as process, connect(process.port) as reading:
            assert call(process.port, "purge", bearer(issuer.token(scope="admin")))[0] == 200
            assert call(process.port, "purge", bearer(issuer.token()))[0] == 403
            assert call(process.port, "whoami", bearer(issuer.token(aud="other")))[0] == 401
            reading.request("GET", "/.well-known/oauth-protected-resource/mcp")
            metadata = json.load(reading.getresponse())
    assert (metadata["resource"], metadata["authorization_servers"]) == (AUDIENCE, [ISSUER])


def test_keys_are_found_over_tls_through_a_proxy_and_the_audit_log_says_who_came(tmp_path):
    pem, audit = tmp_path / "issuer.pem", tmp_path / "audit.jsonl"
    selfSigned(pem)
    with Issuer(pem) as issuer, tinyproxy(tmp_path, "BasicAuth ann s3cret") as proxy:
        flags = ["--issuer", issuer.origin, "--resource", AUDIENCE, "--audit-log", audit]
        flags += ["--proxy", f"http://ann:s3cret@127.0.0.1:{proxy.port}"]
        issuer.publish("/.well-known/openid-configuration", issuer.origin)
        tokens = [issuer.token(iss=issuer.origin, aud=each) for each in (AUDIENCE, "account")]
        env = environment(SSL_CERT_FILE=str(pem))
        with serving(*flags, env=env, stdout=subprocess.PIPE) as process:
            assert [call(process.port, "whoami", bearer(it))[0] for it in tokens] == [200, 401]
            process.terminate()
            log = process.stdout.read().decode()
        assert proxy.log().count(f"CONNECT localhost:{issuer.server_port}") == 3
    assert f'expected aud "{AUDIENCE}", got "account"' in log
    lines = [json.loads(line) for line in audit.read_text().splitlines()]
    assert [(it["caller"], it["address"], it["target"], it["outcome"]) for it in lines] == [
        ("ann", "127.0.0.1", "whoami", "complete"),
        (None, "127.0.0.1", "whoami", "refused"),
    ]
    assert not any(secret in log + audit.read_text() for secret in [*tokens, "s3cret"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--token-file", ""], "--token-file is empty"),
        (["--token-file", "no-such-tokens"], "no-such-tokens"),
        (["--token-file", "a", "--jwks", ISSUER], "choose one"),
        (["--jwks", ISSUER], "--issuer and --resource"),
        (["--issuer", ISSUER], "--issuer needs --resource"),
        (["--scope", "use"], "needs --issuer or --token-file"),
        (["--token-file", "a", "--accept-id-tokens"], "not --token-file"),
        (["--audience", "a"], "needs --issuer"),
        (["--token-file", "a", "--scope-claim", "roles"], "not --token-file"),
        ([*TRUST, "--issuer", " "], "--issuer is empty"),
        ([*TRUST, "--issuer", "http://login.example.com"], "must be an https URL"),
        ([*TRUST, "--scope-implies", "admin"], "is like admin=read,write"),
        ([*TRUST, "--proxy", "socks5://127.0.0.1"], "the proxy must be"),
        ([*TRUST, "--introspection-client", "shop"], "TWISTED_MCP_INTROSPECTION_SECRET"),
        ([*TRUST, "--introspection-url", ISSUER, "--jwks", ISSUER], "choose one"),
        ([*TRUST, "--introspection-url", ISSUER, "--issuer", ISSUER + "/2"], "one issuer"),
        (["--audit-log", "no-such-folder/audit"], "must be a file that can be written"),
        (["--audit-log", ""], "must be a file that can be written"),
        (["--audit-arguments"], "needs --audit-log"),
        (["--resource", "example.com"], "must be a URL"),
        (["--allow-origin", "example.com"], "https://"),
    ],
)
def test_flags_that_would_not_protect_stop_the_start(flags, words, tmp_path):
    assert words in refusalOf(["--toolset", TOOLSET, "--http", "tcp:0", *flags], tmp_path)


def test_tls_and_a_unix_socket_at_once(tmp_path):
    pem, path, port = tmp_path / "server.pem", tmp_path / "s", freePort()
    selfSigned(pem)
    flags = ["--http", f"ssl:{port}:privateKey={pem}", "--http", f"unix:{path}"]
    with running(command(*flags), port) as process:
        secure = HTTPSConnection("localhost", port, context=ssl.create_default_context(cafile=pem))
        assert len(post(secure, "tools/call", LARGE).read()) > 5_000_000
        stream = post(secure, "subscriptions/listen", {"notifications": {}})

        waitFor(path.exists)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        local = HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as local.sock:
            local.sock.connect(str(path))
            assert b"hello" in post(local, "tools/call", ECHO).read()

        process.terminate()
        assert b'"resultType":"complete"' in stream.read()
        secure.close()
        assert process.wait(30) in (0, -15)
