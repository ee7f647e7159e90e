"""Our own wheel and source archive, and an author's package on top of them, run by uvx."""

import json
import re
import sys
import tarfile
from email import message_from_string
from zipfile import ZipFile

import pytest

from twisted_mcp._command.lasting import lasting
from twisted_mcp._wire.messages import SERVER_INFO

from ..support.programs import ROOT, peer
from ..support.wire import callLine, textOf
from .shop import FILES, run, withUV, write


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Our source archive, and the wheel that is made from it."""
    folder = tmp_path_factory.mktemp("built")
    run(peer("tools/bin/uv"), "build", "-q", "-o", folder, cwd=ROOT, **withUV())
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def test_our_archives_have_what_an_index_shows(built):
    with tarfile.open(built[0]) as source, ZipFile(built[1]) as wheel:
        sources = {each.partition("/")[2] for each in source.getnames()}
        info = {
            it.partition("/")[2]: wheel.read(it) for it in wheel.namelist() if "dist-info" in it
        }
    assert {"README.md", "LICENSE", "CHANGELOG.md", "docs/index.md"} <= sources
    assert {"licenses/LICENSE", "extra_metadata/CHANGELOG.md"} <= set(info)
    metadata = message_from_string(info["METADATA"].decode())
    assert metadata["License-Expression"] == "MIT"
    assert "Framework :: Twisted" in metadata.get_all("Classifier")
    page = metadata.get_payload()
    for name in ("README.md", "CHANGELOG.md"):
        assert (ROOT / name).read_text().splitlines()[0] in page
    assert re.findall(r"\]\((?!https?:)[^)]*\)", page) == []
    paths = set(re.findall(r"\(`(docs/[^`]*\.md)`\)", page))
    assert paths and paths <= sources


def test_an_authors_package_runs_by_uvx_and_prints_an_entry_that_lasts(built, tmp_path):
    project, uv = write(tmp_path / "project", FILES), peer("tools/bin/uv")
    run(uv, "build", "-q", "--wheel", cwd=project, **withUV())
    [wheel] = project.glob("dist/*.whl")
    uvx = (peer("tools/bin/uvx"), "--from", wheel, "--with", built[1], "--with=six", "shop-mcp")
    assert run(*uvx, "--version", cwd=tmp_path, **withUV()).stdout == "shop-mcp 3.4.5\n"

    printed = run(*uvx, "config", cwd=tmp_path, **withUV()).stdout
    assert run(uv, "cache", "dir", cwd=tmp_path).stdout.strip() not in printed
    entry = json.loads(printed)["mcpServers"]["shop-mcp"]
    assert entry["env"]["SHOP_KEY"] == ""
    assert [each for each in entry["args"] if each.startswith("--with=six==")]

    command, line = (entry["command"], *entry["args"]), callLine(1, "settings").decode()
    answered = run(*command, cwd="/", input=line, SHOP_KEY="k1", **withUV())
    result = json.loads(answered.stdout)["result"]
    assert textOf(result) == "hello 3.4.5 k1 20 False None"
    assert result["_meta"][SERVER_INFO] == {"name": "shop-mcp", "version": "3.4.5"}


def test_an_entry_finds_a_folder_of_wheels_from_anywhere(tmp_path, monkeypatch):
    write(tmp_path, {"CACHEDIR.TAG": "", "wheels/a.whl": ""})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "env"))
    monkeypatch.setenv("UV", sys.executable)
    monkeypatch.setenv("UV_FIND_LINKS", "wheels,http://127.0.0.1/more")
    _, env = lasting([str(tmp_path / "env/bin/twisted-mcp")], {})
    assert env["UV_FIND_LINKS"] == f"{tmp_path / 'wheels'},http://127.0.0.1/more"


@pytest.mark.parametrize(
    ("word", "status", "said"),
    [("serve", 0, '"id":1'), ("bundle", 2, "run twisted-mcp bundle"), ("lst", 2, "config, list")],
)
def test_an_authors_command_takes_serve_and_explains_other_words(tmp_path, word, status, said):
    write(tmp_path, {"shop.py": "import twisted_mcp\ntools = twisted_mcp.Toolset('hello')"})
    script = (sys.executable, "-c", "from twisted_mcp.serve import shop; shop()")
    done = run(*script, word, cwd=tmp_path, status=status, input=callLine(1, "x").decode())
    assert said in done.stdout + done.stderr
