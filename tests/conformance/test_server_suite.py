"""The official suite against our server. Unscored scenarios never fail it, so we read its files."""

import json
import subprocess
from pathlib import Path

import pytest

from ..support.programs import ROOT, TWISTD, environment, freePort, peer, running

ALWAYS_SKIPPED = "tasks-status-notifications"


@pytest.mark.parametrize(
    ("revision", "scenarios", "tasks"),
    [("2025-11-25", 33, 0), ("2026-07-28", 50, 10)],
    ids=["2025-11-25", "2026-07-28-with-tasks"],
)
@pytest.mark.parametrize("front", ["listener", "site", "gateway"])
def test_every_server_scenario_passes(front, revision, scenarios, tasks, tmp_path):
    node = [peer("node/bin/node"), "-r", Path(__file__).with_name("patience.cjs")]
    suite = [*node, peer("js/node_modules/.bin/conformance"), "server"]
    port = freePort()
    serve = ["mcp", "--toolset", "tests.conformance.toolset", "--http", f"tcp:{port}"]
    if front == "site":
        serve = ["-y", Path(__file__).with_name("site.tac")]
    if front == "gateway":
        upstream = {"command": str(TWISTD), "args": serve[:3], "prefix": "", "cwd": str(ROOT)}
        upstream["roots"] = True
        (file := tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"up": upstream}}))
        serve[1:3] = "--upstreams", file
    with running([TWISTD, "-n", "--pidfile=", *serve], port, env=environment(SITE_PORT=str(port))):
        options = ["--url", f"http://127.0.0.1:{port}/mcp", "--requirements", revision]
        finished = subprocess.run([*suite, *options, "-o", tmp_path], cwd=tmp_path, timeout=300)

    reports = {
        path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("*/checks.json")
    }
    faults = [
        (name, check["id"], check["status"], check.get("errorMessage"))
        for name, checks in reports.items()
        for check in checks
        if check["status"] not in ("SUCCESS", "INFO") and check["id"] != ALWAYS_SKIPPED
    ]
    assert faults == []
    assert all(reports.values())
    assert len(reports) == scenarios
    assert sum("-tasks-" in name for name in reports) == tasks
    assert finished.returncode == 0


def test_the_skills_scenarios_pass_with_no_check_skipped(tmp_path):
    """They belong to no revision's requirements, and skip every check if skills are undeclared."""
    suite = [peer("node/bin/node"), peer("js/node_modules/.bin/conformance"), "server"]
    port = freePort()
    serve = ["mcp", "--toolset", "tests.conformance.toolset", "--http", f"tcp:{port}"]
    with running([TWISTD, "-n", "--pidfile=", *serve], port):
        for name in ("enumeration", "manifest", "directory"):
            options = ["--url", f"http://127.0.0.1:{port}/mcp", "-o", tmp_path / name]
            options += ["--scenario", f"sep-2640-skills-{name}"]
            finished = subprocess.run([*suite, *options], cwd=tmp_path, timeout=120)
            [report] = (tmp_path / name).glob("*/checks.json")
            checks = json.loads(report.read_text())
            assert [each for each in checks if each["status"] != "SUCCESS"] == []
            assert sum(each["id"].startswith("sep-2640") for each in checks) > 3
            assert finished.returncode == 0
