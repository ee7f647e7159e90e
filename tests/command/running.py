"""Running the installed command."""

import subprocess
import sys
from pathlib import Path

from tests.support.programs import BIN, ROOT, environment

COMMAND = str(BIN / "twisted-mcp")
TOOLSET = ["--toolset", "tests.client.toolset"]
AWKWARD = ["--", sys.executable, str(Path(__file__).with_name("awkward.py"))]


def run(*arguments, input="", cwd=ROOT, **variables):
    return subprocess.run(
        [COMMAND, *arguments],
        input=input,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=environment(**variables),
        timeout=60,
    )
