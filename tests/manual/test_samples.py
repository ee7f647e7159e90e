"""Every Python sample in the manual runs, and so does every test that a sample defines."""

import re
import subprocess
import sys

import pytest

from ..support.programs import ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samplesOf(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(samplesOf, PAGES)), ids=lambda page: page.name)
def test_the_samples_of_a_page_run(page, tmp_path):
    source = samplesOf(page)
    (tmp_path / "samples.py").write_text(source)
    hasTests = re.search(r"def test", source)
    command = ["-m", "pytest", "-q", "samples.py"] if hasTests else ["-c", "import samples"]
    finished = subprocess.run(
        [sys.executable, *command],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        timeout=120,
    )
    assert finished.returncode == 0, (finished.stdout + finished.stderr).decode()
