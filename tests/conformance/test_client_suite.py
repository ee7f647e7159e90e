"""The official suite's client scenarios, but for `auth/`."""

import json
import re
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
    ("sep-2640-client-no-prefetch", None),
    ("sep-2640-client-verify-digest", None),
    ("sep-2640-client-verify-size", None),
    ("sep-2640-client-verify-frontmatter", None),
]


def suite(*arguments):
    script = peer("js/node_modules/@modelcontextprotocol/conformance/dist/index.js")
    command = [peer("node/bin/node"), "-r", str(HERE / "loopback.cjs"), script, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=90)


def test_noScenarioIsLeftOut():
    listed = re.findall(r"^  - (\S+)", suite("list", "--client").stdout, re.MULTILINE)
    assert {name for name in listed if not name.startswith("auth/")} == set(dict(SCENARIOS))


@pytest.mark.parametrize(("scenario", "revision"), SCENARIOS)
def test_scenarioPasses(scenario, revision, tmp_path):
    client = shlex.join([sys.executable, str(HERE / "client.py")])
    version = ["--spec-version", revision] if revision else []
    ran = suite("client", "--command", client, "--scenario", scenario, *version, "-o", tmp_path)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    [report] = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    assert [each for each in checks if each["status"] in ("FAILURE", "WARNING")] == []
    assert any(each["status"] == "SUCCESS" for each in checks)
