"""Connecting to a real Redis, being refused by it, and doing without it."""

import re
import signal
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pytest_twisted import ensureDeferred
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock

from twisted_mcp._async.threads import Threads
from twisted_mcp._cluster import redis as cluster
from twisted_mcp._cluster.redisaddress import Address

from ..support.programs import waitFor
from ..support.redis import Redis
from ..support.wire import textOf
from .nodes import BUSY, Gate, Node, Session, accept, request

PASSWORD, QUOTED = "hunter2/@:", "hunter2%2F%40%3A"


def assertWorks(folder, url):
    with Node(folder, "--redis", url) as node:
        assert node.ready().settled(node.begin("ask"))["status"] == "input_required"
        node.stop()
        assert "hunter2" not in node.log and "Traceback" not in node.log


def refusal(folder, url, **options):
    with Node(folder, "--redis", url, **options) as node:
        assert node.process.wait(60) > 0
        assert "hunter2" not in node.log
        return node.log


def certificate(folder, name, host):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.now(UTC), timedelta(1)
    made = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (folder / name).write_bytes(made.public_bytes(pem) + secret)
    return folder / name


def secured(folder, file):
    files = "--tls-cert-file", file, "--tls-key-file", file
    return Redis(folder, *files, "--tls-auth-clients", "no", "--requirepass", PASSWORD, tls=True)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:6379",
        "http://:hunter2@localhost",
        "redis://:hunter2@",
        "redis://:hunter2/x@localhost",
        "redis://user:12#hunter2@localhost",
        "redis://:hunter2@localhost/one",
        "redis://:hunter2@localhost?ssl=1",
        "redis://:hunter2@localhost?ca=ca.pem",
    ],
)
def test_a_bad_url_is_explained_without_being_quoted(url):
    with pytest.raises(ValueError, match="the Redis URL") as caught:
        Address.parse(url)
    assert "hunter2" not in str(caught.value)


def test_a_missing_secret_is_refused(tmp_path):
    with Redis(tmp_path) as redis:
        assert "set TWISTED_MCP_SECRET" in refusal(tmp_path, redis.url, secret="")


def test_a_password_is_used_for_tasks_and_a_wrong_or_missing_one_is_refused(tmp_path):
    with Redis(tmp_path, "--requirepass", PASSWORD) as redis:
        assertWorks(tmp_path, f"redis://:{QUOTED}@127.0.0.1:{redis.port}")
        assert "WRONGPASS" in refusal(tmp_path, f"redis://:hunter22@127.0.0.1:{redis.port}")
        assert "NOAUTH" in refusal(tmp_path, redis.url)


def test_a_password_that_redis_echoes_is_not_logged(tmp_path):
    with Redis(tmp_path, "--rename-command", "AUTH", "") as redis:
        assert "unknown command" in refusal(tmp_path, f"redis://:{QUOTED}@127.0.0.1:{redis.port}")


def test_a_user_needs_only_the_manuals_rights_to_keep_tasks(tmp_path):
    commands = "select ping get setnx publish subscribe eval hget hset hdel hincrby"
    commands += " zadd zrem zcard zscore zrangebyscore"
    with Redis(tmp_path) as redis:
        rights = "~shop:*", "&shop:*", *(f"+{each}" for each in commands.split())
        redis.command("ACL", "SETUSER", "mcp", "on", f">{PASSWORD}", *rights)
        assertWorks(tmp_path, f"redis://mcp:{QUOTED}@127.0.0.1:{redis.port}/3?prefix=shop")
        assert "db3:keys=4" in redis.command("INFO", "keyspace")


def test_tasks_go_over_tls_that_trusts_only_the_named_authorities(tmp_path):
    ours, other = (certificate(tmp_path, name, "127.0.0.1") for name in ("ours", "other"))
    bundle = tmp_path / "bundle"
    bundle.write_bytes(other.read_bytes() + ours.read_bytes())
    with secured(tmp_path, ours) as redis:
        url = f"rediss://:{QUOTED}@127.0.0.1:{redis.port}"
        assertWorks(tmp_path, f"{url}?ca={bundle}")
        assert "certificate verify failed" in refusal(tmp_path, f"{url}?ca={other}")


def test_tls_checks_the_host_name(tmp_path):
    file = certificate(tmp_path, "elsewhere", "127.0.0.2")
    with secured(tmp_path, file) as redis:
        log = refusal(tmp_path, f"rediss://:{QUOTED}@127.0.0.1:{redis.port}?ca={file}")
        assert "check its host name" in log


def test_a_newer_format_of_tasks_is_refused(tmp_path):
    with Redis(tmp_path) as redis:
        redis.command("SET", "twisted_mcp:format", 2)
        assert "has format 2, and this twisted_mcp reads up to 1" in refusal(tmp_path, redis.url)


def test_ordinary_calls_send_no_command_and_tasks_do(tmp_path):
    def commands():
        counts = re.findall(r"cmdstat_(\S+):calls=(\d+)", redis.command("INFO", "commandstats"))
        counts = {name: int(calls) for name, calls in counts}
        # Timers send these, however many calls there are: a script that sweeps, and a ping.
        counts["eval"] = counts.get("eval", 0) - counts.pop("zrangebyscore", 0)
        return {name: calls for name, calls in counts.items() if name not in ("info", "ping")}

    with Redis(tmp_path) as redis, Node(tmp_path, "--redis", redis.url) as node:
        node.ready()
        waitFor(lambda: "publish" in commands())
        before = commands()
        session = Session(node)
        for method, params in [
            ("tools/list", {}),
            ("tools/call", {"name": "pid"}),
            ("resources/read", {"uri": "note://a"}),
        ]:
            assert "result" in node.reply(method, **params)
            assert "result" in session.reply(node, method, **params)
        call = session.call(node, "ask")
        session.post(node, {"jsonrpc": "2.0", "id": call.next()["id"], "result": accept("yes")})
        assert "result" in call.last()
        assert commands() == before
        node.begin("ask")
        assert commands() != before


def test_without_redis_ordinary_calls_work_and_tasks_and_relays_fail_until_it_returns(tmp_path):
    gate = Gate(tmp_path)
    with Redis(tmp_path, persistent=True) as redis, Node(tmp_path, "--redis", redis.url) as node:
        id = node.ready().begin("hold", gate=gate.name)
        stream, session = node.listen("quiet"), Session(node, "2025-03-26")
        redis.kill()
        gate.open()

        assert textOf(node.call("touch", name="other")) == str(node.pid)
        answer = {"jsonrpc": "2.0", "id": "asked elsewhere", "result": {}}
        assert session.post(node, [answer, request("ping")]).status == 200
        refused = session.post(node, answer)
        assert refused.status == 503
        for reply in (
            refused.last(),
            node.reply("tools/call", name="ask"),
            node.reply("tasks/get", taskId="of-another-process"),
            session.reply(node, "resources/subscribe", uri="note://a"),
        ):
            assert reply["error"]["code"] == BUSY
            assert "Redis is unavailable" in reply["error"]["message"]

        redis.start()
        assert textOf(node.settled(id)["result"]) == str(node.pid)
        # It may have changed at another process meanwhile.
        assert stream.next()["params"]["uri"] == "note://quiet"
        node.stop()
        assert "factory" not in node.log
        assert "is back" in node.log and "Traceback" not in node.log


def test_tasks_work_once_a_late_redis_starts_and_outlast_one_that_hangs(tmp_path):
    with Redis(tmp_path) as redis:
        redis.kill()
        with Node(tmp_path, "--redis", redis.url) as node:
            assert "error" in node.ready().reply("tools/call", name="ask")
            redis.start()
            id = waitFor(lambda: node.reply("tools/call", name="ask").get("result"))["taskId"]
            node.settled(id)
            redis.process.send_signal(signal.SIGSTOP)
            assert node.reply("tasks/get", taskId=id)["result"]["status"] == "working"
            waitFor(lambda: "it does not answer" in node.log)
            redis.process.send_signal(signal.SIGCONT)
            assert node.settled(id)["status"] == "input_required"
            assert "Traceback" not in node.log


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@ensureDeferred
async def test_a_stall_of_our_own_is_not_taken_for_its_silence(redis):
    from twisted.internet import reactor

    class Stalling(Clock):
        def __getattr__(self, name):
            return getattr(reactor, name)

    threads, clock = Threads(reactor, 1), Stalling()
    link = cluster.Redis(redis.url, clock, threads)
    try:
        await link.start()
        asked = Deferred.fromCoroutine(link.command("INCR", "count"))
        clock.advance(10)
        assert (await asked, link.isAway) == (1, False)
    finally:
        link.stop()
        threads.stop()


def test_a_full_redis_is_an_error_and_not_the_loss_of_a_task(tmp_path):
    gate = Gate(tmp_path)
    with Redis(tmp_path) as redis, Node(tmp_path, "--redis", redis.url) as node:
        id = node.ready().begin("hold", gate=gate.name)
        redis.command("CONFIG", "SET", "maxmemory", 1)
        gate.open()
        assert "OOM" in node.reply("tools/call", name="ask")["error"]["message"]
        assert node.settled(id)["status"] == "completed"
        redis.command("CONFIG", "SET", "maxmemory", 0)
        waitFor(lambda: (task := node.task(id))["lastUpdatedAt"] != task["createdAt"])
        assert node.task(id)["status"] == "completed"
