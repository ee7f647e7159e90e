"""Metrics and health from real processes, with real upstreams."""

import json
import socket
import subprocess

import pytest

from ..benchmarks.posts import post
from ..gateway.support import ERAS, keeper, kill, overHTTP, saved
from ..streams.host import PYTHON, SERVE, TWISTD, run
from ..support.programs import ROOT, freePort, peer, running, waitFor
from ..support.wire import callLine, textOf
from .scraping import get, scrape


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Its port for MCP and that for metrics, once each upstream has been tried."""
    folder, port, metrics = tmp_path_factory.mktemp("gateway"), freePort(), freePort()
    entries = {"new": keeper(ERAS[0]), "old": keeper(ERAS[1]), "absent": [str(folder / "none")]}
    flags = "--upstreams", saved(folder, **entries), "--metrics", f"tcp:{metrics}"
    with overHTTP(*flags, port=port):
        waitFor(lambda: get(port, "/health")[1] == "degraded: 1 of 3 upstreams are down\n")
        yield port, metrics


def call(port, tool, **arguments):
    return json.loads(post(port, tool, **arguments))["result"]


def test_a_dead_upstream_shows_but_leaves_the_gateway_in_service(gateway):
    port, metrics = gateway
    assert get(port, "/health")[0] == 200
    assert scrape(metrics).upstreams("up") == {"new": 1, "old": 1, "absent": 0}


def test_a_relayed_call_counts_once_by_its_cause(gateway):
    port, metrics = gateway
    call(port, "new_recall")
    call(port, "new_give", value={"content": [], "isError": True})
    with pytest.raises(OSError):
        call(port, "absent_anything")
    calls = scrape(metrics).calls
    expected = ["new_recall ok", "new_give tool_error", "(other) unavailable"]
    assert {key: calls.get(key) for key in expected} == dict.fromkeys(expected, 1)


def test_children_and_restarts(gateway):
    port, metrics = gateway
    assert scrape(metrics).upstreams("children")["old"] == 1
    pid = json.loads(textOf(call(port, "old_env")))["pid"]
    assert scrape(metrics).upstreams("children")["old"] == 2
    assert scrape(metrics).upstreams("restarts_total")["old"] == 0
    kill(pid)
    waitFor(lambda: scrape(metrics).upstreams("children")["old"] == 1)
    call(port, "old_recall")
    assert scrape(metrics).upstreams("restarts_total")["old"] == 1


def test_promtool_accepts_the_metrics(gateway):
    promtool, (port, metrics) = peer("promtool/bin/promtool"), gateway
    call(port, "new_keep"), get(port, "/mcp")
    text = scrape(metrics).text
    assert "_bucket{" in text and "mcp_refusals_total{" in text
    checked = subprocess.run(
        [promtool, "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_the_manuals_alert_fires_at_a_tools_first_crash_and_then_ends(tmp_path):
    rules = (
        (ROOT / "docs/guides/metrics.md").read_text().partition("```yaml")[2].partition("```")[0]
    )
    (tmp_path / "rules.yml").write_text(rules)
    series = {"series": 'mcp_tool_calls_total{outcome="crash",tool="a"}', "values": "_x15 1x30"}
    fired = [{"exp_labels": {"outcome": "crash", "tool": "a"}}]
    alerts = [
        {"alertname": "ToolFailing", "eval_time": when, "exp_alerts": expected}
        for when, expected in [("17m", fired), ("30m", [])]
    ]
    test = {"interval": "1m", "input_series": [series], "alert_rule_test": alerts}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    command = [peer("promtool/bin/promtool"), "test", "rules", tmp_path / "test.yml"]
    tested = subprocess.run(command, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout + tested.stderr


def test_the_series_and_the_health_follow_the_file(tmp_path):
    port, metrics, absent = freePort(), freePort(), [str(tmp_path / "none")]
    file = saved(tmp_path, kept=keeper(), dropped=keeper(), mended=absent)
    with overHTTP("--upstreams", file, "--metrics", f"tcp:{metrics}", port=port):
        call(port, "kept_recall"), call(port, "dropped_recall")
        saved(tmp_path, kept=keeper(), mended=keeper())
        waitFor(lambda: scrape(metrics).upstreams("up") == {"kept": 1, "mended": 1})
        assert "dropped" not in scrape(metrics).text
        assert scrape(metrics).calls == {"kept_recall ok": 1}
        assert get(port, "/health") == (200, "ok\n")


def test_a_server_on_stdio_has_them_and_still_ends_with_its_input():
    port, pipes = freePort(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running([TWISTD, *SERVE, "--metrics", str(port)], port, **pipes) as process:
        process.stdin.write(callLine(1, "modules"))
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 1
        assert scrape(port).calls == {"modules ok": 1}
        with socket.create_connection(("127.0.0.1", port)):
            process.stdin.close()
            assert (process.wait(30), process.stdout.read()) == (0, b"")


def test_a_port_that_is_taken_stops_the_start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [TWISTD, *SERVE, "--metrics", f"tcp:{taken.getsockname()[1]}"]
        finished = run(command, tmp_path, callLine(1, "modules"))
    assert finished.returncode == 1 and b"Traceback" not in finished.stderr
    assert b"the metrics need another endpoint" in finished.stderr


def test_without_the_extra_the_flag_says_what_to_install(tmp_path):
    source = "import sys; sys.modules['prometheus_client'] = None\n"
    source += "from twisted.scripts.twistd import run; run()"
    finished = run([PYTHON, "-c", source, *SERVE, "--metrics", "tcp:0"], tmp_path)
    assert finished.returncode == 2 and b"Traceback" not in finished.stderr
    assert b"install twisted-mcp with its extra `metrics`" in finished.stderr
