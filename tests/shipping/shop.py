"""An author's small package, and running the programs that ship it."""

import os
import subprocess

from ..support.programs import BIN, environment, filledPipe, peer

PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shop-mcp"
version = "3.4.5"
description = "Orders from the shop."
authors = [{ name = "Ann Müller" }]
dependencies = ["twisted-mcp"]

[project.scripts]
shop-mcp = "twisted_mcp.serve:shop_mcp.server"
"""
SERVER = """\
from importlib.metadata import version
from pathlib import Path

from twisted_mcp import Toolset

print("this must not reach the wire")
tools = Toolset()
key = tools.setting("SHOP_KEY", str, "Your key.", secret=True)
limit = tools.setting("SHOP_LIMIT", int, "The most orders.", default=20)
folder = tools.setting("SHOP_FOLDER", Path, "For receipts.", default="~/receipts", folder=True)
loud = tools.setting("SHOP_LOUD", bool, "Whether to shout.", default=False)
note = tools.setting("SHOP_NOTE", str, "A note.", default=None)
GREETING = Path(__file__).with_name("greeting.txt").read_text()


@tools.tool
def settings() -> str:
    "What it was given."
    return f"{GREETING} {version('shop-mcp')} {key()} {limit()} {loud()} {note()}"
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "src/shop_mcp/__init__.py": "",
    "src/shop_mcp/server.py": SERVER,
    "src/shop_mcp/greeting.txt": "hello",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def withUV():
    """Variables with which uv and its Python are found, and it downloads no other."""
    path = os.path.dirname(peer("tools/bin/uv")) + os.pathsep + os.environ["PATH"]
    # A host passes on few variables, and these say how this machine reaches its index.
    own = {key: value for key, value in os.environ.items() if key.startswith(("UV_", "SSL_"))}
    return own | {"PATH": f"{path}{os.pathsep}{BIN}", "UV_PYTHON_DOWNLOADS": "never"}


def run(*command, cwd, status=0, input="", **variables):
    with filledPipe(input.encode()) as stdin:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=environment(**variables),
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=200,
        )
    assert done.returncode == status, done.stderr
    return done
