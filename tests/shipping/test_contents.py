"""Which files a bundle takes, which it names as left out, and where it is written."""

import json
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from twisted_mcp._bundle import Refusal
from twisted_mcp._bundle.screening import screen

from ..support.programs import program
from ..support.wire import callLine, textOf
from .shop import FILES, SERVER, run, write
from .test_bundles import BUNDLE, KEY, install, packed

VALUE = "q8Zr4mLw02xVt7Kp"
LONE = "from twisted_mcp import Toolset\ntools = Toolset('w')\n"


def leftOut(root, **secrets):
    files = [each for each in (root / "shop").rglob("*") if each.is_file()]
    return screen(root, files, [], secrets)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("place", [".env", ".env.local", "src/prod.env", "src/shop/.envrc"])
def test_a_secret_in_a_file_of_variables_is_found_in_any_encoding(tmp_path, place, encoding):
    (shop := tmp_path / "src/shop").mkdir(parents=True)
    (tmp_path / place).write_text(f"export KEY='{VALUE}'\nTOWN=Trondheim\n", encoding)
    for name, text in {"a.txt": VALUE, "b.txt": KEY, "c.txt": "Trondheim"}.items():
        (shop / name).write_text(text, encoding)
    left = leftOut(shop.parent, KEY="")
    assert left["shop/a.txt"] == "there is the value of KEY"
    assert left["shop/b.txt"] == "there is a private key or a token"
    assert "shop/c.txt" not in left


def test_code_that_repeats_the_secret_of_dot_env_makes_no_bundle(tmp_path):
    module = {"src/shop_mcp/server.py": f"{SERVER}FALLBACK = {VALUE!r}\n"}
    write(tmp_path, FILES | module | {".env": f"SHOP_KEY={VALUE}"})
    assert "there is the value of SHOP_KEY" in run(*BUNDLE, cwd=tmp_path, status=2).stderr


def test_a_file_that_sets_a_secret_stays_out_and_a_sample_is_no_secret(tmp_path):
    files = {"host.json": json.dumps({"env": {"KEY": VALUE}}), "a.py": "'KEY=your-key-here'"}
    write(tmp_path / "shop", files | {"blank.json": '{"KEY": "${user_config.KEY}"}'})
    write(tmp_path, {".env.example": "KEY=your-key-here"})
    assert leftOut(tmp_path, KEY="") == {"shop/host.json": "it sets KEY"}


def test_a_database_stays_out_under_any_name(tmp_path):
    write(tmp_path / "shop", {"o.duckdb": "", "o.bin": "checksumDUCK@\0", "a.txt": "SQLite"})
    with closing(sqlite3.connect(tmp_path / "shop/orders.dat")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    assert set(leftOut(tmp_path)) == {"shop/o.duckdb", "shop/o.bin", "shop/orders.dat"}


@pytest.mark.parametrize("repository", [None, "project", "."])
@pytest.mark.parametrize("name", [".gitignore", ".mcpbignore"])
def test_what_is_listed_stays_out_with_or_without_a_repository(tmp_path, name, repository):
    rules = "/src/shop/local.py\r\n*.json\r\n!kept.json\r\n"
    project = write(tmp_path / "project", {name: rules, f"src/shop/in/{name}": "a.txt"})
    names = ("local.py", "mine.json", "kept.json", "a.txt", "in/a.txt")
    write(project / "src/shop", dict.fromkeys(names, ""))
    # As in a home folder that is kept in git.
    write(tmp_path, {".gitignore": "*"})
    if repository:
        run(program("git"), "init", "-q", cwd=tmp_path / repository)
    wanted = {"shop/local.py", "shop/mine.json", "shop/in/a.txt", f"shop/in/{name}"}
    assert set(leftOut(project / "src")) == wanted


def test_a_list_that_cannot_be_read_is_refused(tmp_path, monkeypatch):
    write(tmp_path, {"shop/a.py": "", "shop/b.py": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert leftOut(tmp_path) == {}
    for encoding, words in (("utf-8", "git is needed"), ("utf-16", "save it as UTF-8")):
        (tmp_path / ".gitignore").write_text("b.py", encoding)
        with pytest.raises(Refusal, match=words):
            leftOut(tmp_path)


def test_only_a_bundle_is_replaced(tmp_path):
    write(tmp_path, {"w.py": LONE})
    with ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
    command = (*BUNDLE, "--toolset", "w.py", "--output")
    for name in ("w.py", "other.zip"):
        before = (tmp_path / name).read_bytes()
        assert "is not a bundle" in run(*command, name, cwd=tmp_path, status=2).stderr
        assert (tmp_path / name).read_bytes() == before
    run(*command, "out", cwd=tmp_path)
    write(tmp_path, {"w.py": LONE + "import more", "more.py": ""})
    run(*command, "out", cwd=tmp_path)
    assert packed(tmp_path / "out") == ["more.py", "w.py"]


BY_PATH = """
import subprocess, beside
SAID = subprocess.check_output([Path(__file__).with_name("hello.sh")], text=True).strip()

@tools.tool
def late() -> str:
    "What it finds only when it is called."
    from shop_mcp.inner import WORD
    return f"{SAID} {WORD} {Path(__file__).with_name('a' + '.csv').read_text()} {folder()}"
"""


def test_a_file_of_a_package_brings_the_package_and_its_scripts_still_run(tmp_path):
    project = write(tmp_path / "project", FILES)
    files = {"server.py": SERVER + BY_PATH, "beside.py": "", "inner.py": "WORD = 'in'"}
    write(project / "src/shop_mcp", files | {"a.csv": "1", "hello.sh": "#!/bin/sh\necho hi"})
    (project / "src/shop_mcp/hello.sh").chmod(0o700)
    made = run(*BUNDLE, "--toolset", "src/shop_mcp/server.py", cwd=project).stdout.strip()
    launch = install(project / made, tmp_path / "installed", SHOP_KEY="k", SHOP_FOLDER='"/a b"')
    command, line = (launch["command"], *launch["args"]), callLine(1, "late").decode()
    said = run(*command, cwd="/", input=line, **launch["env"]).stdout
    assert textOf(json.loads(said)["result"]) == "hi in 1 /a b"
    relative = launch["env"] | {"SHOP_FOLDER": "receipts"}
    refused = run(*command, cwd="/", input=line, status=1, **relative).stderr
    assert "SHOP_FOLDER must be a full path" in refused


def test_each_neighbour_of_a_lone_file_is_packed_or_named(tmp_path):
    source = LONE + "def f(importlib, here):\n    importlib.import_module('plug')\n"
    source += "    return here.glob('*.md'), ['extra']\n"
    names = ("__init__.py", "plug.py", "extra.py", "a.md", "b.csv", "data/c.csv", ".hidden")
    write(tmp_path / "home", dict.fromkeys(names, "") | {"w.py": source})
    said = run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path / "home").stderr
    assert said.splitlines() == [
        "Packed plug.py",
        "Packed w.py",
        "Left out a.md, which the code mentions",
        "Left out extra.py, which the code mentions",
        "Left out __init__.py, b.csv, data; --include any that the code needs",
    ]


@pytest.mark.parametrize(
    ("title", "name"), [("Météo France/2", "Meteo-France-2"), ("天气", "server-4d947325")]
)
def test_a_name_keeps_its_letters(tmp_path, title, name):
    write(tmp_path, {"w.py": LONE.replace("'w'", repr(title))})
    assert run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path).stdout == f"{name}-0.0.0.mcpb\n"
    install(tmp_path / f"{name}-0.0.0.mcpb", tmp_path / "installed")
    described = json.loads((tmp_path / "installed/manifest.json").read_text())
    assert (described["name"], described["display_name"]) == (name, title)
