"""A bundle installs what its author has declared and locked."""

import json
import sys
import tomllib
from zipfile import ZipFile

import pytest

from twisted_mcp._bundle import Refusal
from twisted_mcp._bundle.project import Project
from twisted_mcp._bundle.requirements import withDeclared

from ..support.programs import ROOT, peer
from ..support.wire import callLine, textOf
from .shop import FILES, PYPROJECT, SERVER, run, withUV, write
from .test_bundles import BUNDLE, install

LONE = "from twisted_mcp import Toolset\ntools = Toolset('w')\n"
SIX = """
@tools.tool
def six() -> str:
    "Its version."
    return version("six")
"""


def header(*lines):
    return "".join(f"# {each}\n" for each in ("/// script", *lines, "///"))


def declared(folder, files):
    write(folder, {"w.py": ""} | files)
    return withDeclared(Project(name="w", version="1"), folder / "w.py", folder)


def uv(*arguments, cwd):
    run(peer("tools/bin/uv"), *arguments, "--python", sys.executable, cwd=cwd, **withUV())


def pyprojectOf(bundle):
    with ZipFile(bundle) as archive:
        return archive.read("pyproject.toml").decode()


def test_a_bundle_runs_the_locked_versions_and_a_stale_lock_is_refused(tmp_path):
    needs = """["twisted-mcp", "six", "colorama; os_name == 'nt'"]"""
    text = PYPROJECT.replace('["twisted-mcp"]', needs) + '[dependency-groups]\ndev = ["mdurl"]\n'
    text += f"[tool.uv.sources]\ntwisted-mcp = {{ path = '{ROOT}' }}\n"
    project = write(tmp_path / "shop", FILES | {"pyproject.toml": text})
    write(project, {"src/shop_mcp/server.py": SERVER + SIX})
    uv("lock", "--upgrade-package", "six==1.15.0", cwd=project)
    bundle = project / run(*BUNDLE, cwd=project, **withUV()).stdout.strip()
    written = pyprojectOf(bundle)
    assert [it for it in ("://", str(ROOT), str(tmp_path), "mdurl") if it in written] == []
    dependencies = tomllib.loads(written)["project"]["dependencies"]
    assert [it.split(" ; ")[1] for it in dependencies if "colorama==" in it] == ["os_name == 'nt'"]
    launch = install(bundle, tmp_path / "installed", SHOP_KEY="k")
    command, line = (launch["command"], *launch["args"]), callLine(1, "six").decode()
    said = run(*command, cwd="/", input=line, **launch["env"]).stdout
    assert textOf(json.loads(said)["result"]) == "1.15.0"
    write(project, {"pyproject.toml": text.replace('"six"', '"six>=1.16"')})
    assert "run uv lock" in run(*BUNDLE, cwd=project, status=2, **withUV()).stderr


def test_a_lone_file_has_its_header_its_requirements_and_its_lock(tmp_path):
    source = header('dependencies = ["six<1.16"]') + LONE + "import yaml"
    write(tmp_path, {"w.py": source, "requirements.txt": "tzdata\n-c c.txt", "c.txt": "idna<9"})
    uv("lock", "--script", "w.py", cwd=tmp_path)
    run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path, **withUV())
    written = tomllib.loads(pyprojectOf(tmp_path / "w-0.0.0.mcpb"))
    found = [each for each in written["project"]["dependencies"] if "twisted" not in each]
    assert found == ["PyYAML", "six<1.16", "six==1.15.0", "tzdata"]
    assert written["tool"]["uv"]["constraint-dependencies"] == ["idna<9"]


def test_a_lock_that_cannot_be_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("UV", str(tmp_path / "absent"))
    with pytest.raises(Refusal, match="uv is needed"):
        declared(tmp_path, {"w.py.lock": ""})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_are_read_as_tools_write_them(tmp_path, encoding):
    lines = ["# Made by a tool", "-i http://127.0.0.1/simple", "a==1 \\", "  --hash=sha256:00"]
    lines += ["b[c]>=2 ; os_name == 'nt'  # Why", "-r more/more.txt", "-e /home/ann/twisted-mcp"]
    (tmp_path / "requirements.txt").write_bytes("\r\n".join(lines).encode(encoding))
    found = declared(tmp_path, {"more/more.txt": "d\n-r ../requirements.txt"})
    assert found.dependencies() == ["a==1", "b[c]>=2 ; os_name == 'nt'", "d"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"requirements.txt": "-e ../lib"}, "cannot follow"),
        ({"requirements.txt": "lib-1-py3-none-any.whl"}, "cannot follow"),
        ({"requirements.txt": "--extra-index-url http://a:b@127.0.0.1/"}, "http://127.0.0.1/"),
        ({"requirements.txt": "lib @ file:///home/ann/lib"}, "a file on this machine"),
        ({"pyproject.toml": "tool.poetry.dependencies.a = '^2'"}, "move it to"),
        ({"w.py": header("dependencies = [")}, "is not TOML"),
        ({"w.py": header('requires-python = ">=3.99"')}, "use one that is >=3.99"),
        ({"w.py": header('dependencies = ["a"]', 'tool.uv.sources.a.path = ".."')}, "sources"),
    ],
)
def test_what_a_user_could_not_install_is_refused(tmp_path, files, words):
    with pytest.raises(Refusal, match=words):
        declared(tmp_path, files).dependencies()
