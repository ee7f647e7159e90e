"""Views in real Chromium, under their content policy, through the official `AppBridge`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from ...support.programs import TWISTD, environment, peer, program

HERE = Path(__file__).parent


def test_views_work_in_a_browser(tmp_path):
    peer("js/node_modules/@modelcontextprotocol/ext-apps")
    folder = shutil.copytree(HERE / "browser", tmp_path / "browser")
    (folder / "node_modules").symlink_to(peer("js/node_modules"))
    plan = {
        "chromium": program("chromium-headless-shell"),
        "twistd": os.path.abspath(os.environ.get("MCP_TWISTD") or TWISTD),
        "toolsets": str(HERE / "mounted.py"),
        "screenshots": os.environ.get("MCP_SCREENSHOTS"),
    }
    done = subprocess.run(
        [peer("node/bin/node"), "--test-reporter=tap", "views.test.mjs"],
        cwd=folder,
        env=environment(PLAN=json.dumps(plan)),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    written = len(re.findall(r"^test\(", (folder / "views.test.mjs").read_text(), re.M))
    assert int(re.search(r"^# pass (\d+)", done.stdout, re.M)[1]) >= written > 0
