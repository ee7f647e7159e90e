"""The manual's code, and a user's, pass pyright and mypy as they come, with no plugin."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ..support.programs import ROOT, environment, peer
from ..support.skips import NO_MYPY
from .test_samples import PAGES, samplesOf

# Kept between runs, since most of the time goes on Twisted and the standard library.
CACHE = ROOT / ".mypy_cache" / "manual"
MYPY = """\
[mypy]
follow_imports = silent
no_implicit_reexport = true

[mypy-buildbot.*,sentence_transformers.*]
ignore_missing_imports = true

# As for a user who lacks the stubs that come with the plugin.
[mypy-zope.*]
follow_imports = skip
follow_imports_for_stubs = true

[mypy-typed_toolset]
disallow_any_generics = true
disallow_untyped_decorators = true
disallow_untyped_defs = true
warn_return_any = true
warn_unused_ignores = true
"""


@pytest.fixture
def samples(tmp_path):
    """A folder with a module for each page and each example."""
    examples = [it for it in (ROOT / "docs/examples").rglob("*") if it.suffix in (".py", ".tac")]
    sources = {page: samplesOf(page) for page in PAGES} | {it: it.read_text() for it in examples}
    for path, source in sources.items():
        if source:
            name = re.sub(r"\W", "_", str(path.relative_to(ROOT)))
            (tmp_path / f"{name}.py").write_text(source)
    users = Path(__file__).with_name("typed_toolset.py")
    (tmp_path / users.name).write_text(users.read_text())
    return tmp_path


def passes(folder, *command, **variables):
    finished = subprocess.run(
        command,
        cwd=folder,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=220,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_the_documented_code_passes_mypy(samples):
    pytest.importorskip("mypy", reason=NO_MYPY)
    (samples / "mypy.ini").write_text(MYPY)
    passes(
        samples, sys.executable, "-m", "mypy", ".", MYPYPATH=str(ROOT), MYPY_CACHE_DIR=str(CACHE)
    )


def test_the_documented_code_passes_pyright(samples):
    # Mypy says which imports may be missing.
    (samples / "pyrightconfig.json").write_text(json.dumps({"reportMissingImports": "none"}))
    pyright = peer("node/bin/node"), peer("js/node_modules/pyright/index.js")
    passes(samples, *pyright, "--pythonpath", sys.executable)
