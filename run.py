"""Runs the example or the tests, in a virtual environment of its own. It needs only Python.

python3 run.py demo
python3 run.py test [pytest's arguments; -n 0 runs the tests one at a time]
"""

import json
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BIN = ROOT / ".venv" / "bin"
# Each worker has to collect every test, so more would gain little.
MAX_WORKERS = 8
QUERY = "SELECT planet, count(*) AS moons FROM moons GROUP BY planet ORDER BY moons DESC"


def install(requirement):
    if not (BIN / "pip").exists():
        venv.create(BIN.parent, with_pip=True, symlinks=True)
    # The installation is editable, so it goes out of date only when pyproject.toml changes.
    record = BIN.parent / f"installed{requirement}"
    project = (ROOT / "pyproject.toml").read_bytes()
    if record.exists() and record.read_bytes() == project:
        return
    print(f"Installing into {BIN.parent}", file=sys.stderr)
    if subprocess.call([BIN / "python", "-m", "pip", "install", "-q", "-e", requirement]):
        sys.exit("The installation failed; pip says why above.")
    record.write_bytes(project)


def demo():
    install(".")
    server = ["twistd", "mcp", "--toolset", "twisted_mcp.examples.sqlite"]
    command = ["twisted-mcp", "call", "query", json.dumps({"sql": QUERY}), "--", *server]
    print("$", shlex.join(command), flush=True)
    return subprocess.call(command, env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"})


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def test(*arguments):
    install(".[test]")
    # One more than the cores, since many tests wait on a timer or a child. A later -n wins.
    spread = ["-n", str(min(cores() + 1, MAX_WORKERS)), "--dist", "worksteal"]
    return subprocess.call([BIN / "python", "-m", "pytest", *spread, *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("twisted_mcp needs Python 3.11 or later.")
    os.chdir(ROOT)
    if sys.argv[1:] == ["demo"]:
        sys.exit(demo())
    sys.exit(test(*sys.argv[2:]) if sys.argv[1:2] == ["test"] else __doc__)
