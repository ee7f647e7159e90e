"""The official suite's client scenarios, but for `auth/` and the Skills extension."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import environment, peer

HERE = Path(__file__).parent
SCENARIOS = [
    ("initialize", "2025-06-18"),
    ("initialize", "2025-11-25"),
    ("tools_call", "2025-06-18"),
    ("tools_call", "2025-11-25"),
    ("tools_call", "2026-07-28"),
    ("elicitation-sep1034-client-defaults", "2025-11-25"),
    ("sse-retry", "2025-11-25"),
    ("request-metadata", "2026-07-28"),
    ("sep-2322-client-request-state", "2026-07-28"),
    ("http-standard-headers", "2026-07-28"),
    ("http-custom-headers", "2026-07-28"),
    ("http-invalid-tool-headers", "2026-07-28"),
    ("json-schema-ref-no-deref", "2026-07-28"),
    ("json-schema-2020-12-preservation", "2025-11-25"),
    ("json-schema-2020-12-preservation", "2026-07-28"),
]


def suite(*arguments):
    script = peer("js/node_modules/@modelcontextprotocol/conformance/dist/index.js")
    command = [peer("node/bin/node"), "-r", str(HERE / "loopback.cjs"), script, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=90)


@pytest.mark.parametrize(("scenario", "revision"), SCENARIOS)
def test_scenarioPasses(scenario, revision, tmp_path):
    client = shlex.join([sys.executable, str(HERE / "client.py")])
    version = ["--spec-version", revision]
    ran = suite("client", "--command", client, "--scenario", scenario, *version, "-o", tmp_path)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    [report] = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    assert [each for each in checks if each["status"] in ("FAILURE", "WARNING")] == []
    assert any(each["status"] == "SUCCESS" for each in checks)
