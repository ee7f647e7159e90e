"""Runs the example or the tests, in a virtual environment of its own. It needs only Python.

python3 run.py demo
python3 run.py test [pytest's arguments; -n 0 runs the tests one at a time]

On Windows, write py for python3.
"""

import json
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
WINDOWS = sys.platform == "win32"
BIN = ROOT / ".venv" / ("Scripts" if WINDOWS else "bin")
SUFFIX = ".exe" if WINDOWS else ""
PYTHON = BIN / f"python{SUFFIX}"
# Each worker has to collect every test, so more would gain little.
MAX_WORKERS = 8
# The other tests need Linux.
WINDOWS_TESTS = (
    "tests/windows tests/testing tests/toolset/test_folders.py tests/toolset/test_resources.py "
    "tests/server/test_asyncio.py tests/server/test_timeouts.py tests/server/test_writes.py"
)
QUERY = "SELECT planet, count(*) AS moons FROM moons GROUP BY planet ORDER BY moons DESC"


def install(requirement):
    if not (BIN / f"pip{SUFFIX}").exists():
        venv.create(BIN.parent, with_pip=True, symlinks=not WINDOWS)
    # The installation is editable, so it goes out of date only when pyproject.toml changes.
    record = BIN.parent / f"installed{requirement}"
    project = (ROOT / "pyproject.toml").read_bytes()
    if record.exists() and record.read_bytes() == project:
        return
    print(f"Installing into {BIN.parent}", file=sys.stderr)
    if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", requirement]):
        sys.exit("The installation failed; pip says why above.")
    record.write_bytes(project)


def demo():
    install(".")
    server = ["twistd", "mcp", "--toolset", "twisted_mcp.examples.sqlite"]
    command = ["twisted-mcp", "call", "query", json.dumps({"sql": QUERY}), "--", *server]
    print("$", (subprocess.list2cmdline if WINDOWS else shlex.join)(command), flush=True)
    path = os.pathsep.join([str(BIN), os.environ["PATH"]])
    # By its full name, since Windows looks for a program on our own PATH, not on the one given.
    program = BIN / f"{command[0]}{SUFFIX}"
    return subprocess.call([program, *command[1:]], env=os.environ | {"PATH": path})


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def test(*arguments):
    install(".[test]")
    # One more than the cores, since many tests wait on a timer or a child. A later -n wins.
    spread = ["-n", str(min(cores() + 1, MAX_WORKERS)), "--dist", "worksteal"]
    chosen = ["-o", f"testpaths={WINDOWS_TESTS}"] if WINDOWS else []
    return subprocess.call([PYTHON, "-m", "pytest", *spread, *chosen, *arguments])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("twisted_mcp needs Python 3.11 or later.")
    os.chdir(ROOT)
    if sys.argv[1:] == ["demo"]:
        sys.exit(demo())
    sys.exit(test(*sys.argv[2:]) if sys.argv[1:2] == ["test"] else __doc__)
