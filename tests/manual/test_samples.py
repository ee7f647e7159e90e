"""Every Python sample in the manual runs, and so does every test that a sample defines."""

import re
import runpy
import subprocess
import sys

import pytest

from ..support.programs import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def samplesOf(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.S | re.M))


@pytest.mark.parametrize(
    "page", list(filter(samplesOf, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_samples_of_a_page_run(page, tmp_path, monkeypatch):
    source = samplesOf(page)
    (tmp_path / "samples.py").write_text(source)
    if "def test" not in source:
        monkeypatch.chdir(tmp_path)
        runpy.run_path("samples.py", run_name="samples")
        return
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "samples.py"],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        timeout=120,
    )
    assert finished.returncode == 0, (finished.stdout + finished.stderr).decode()
