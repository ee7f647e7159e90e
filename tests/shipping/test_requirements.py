"""A bundle installs what its author has declared and locked."""

import json
import sys
import tomllib
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from zipfile import ZipFile

import pytest

from twisted_mcp._bundle import Refusal, locks
from twisted_mcp._bundle.archive import pythons, zipped
from twisted_mcp._bundle.project import Project, checkBounds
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


def test_a_bundle_asks_for_the_patch_release_that_a_package_needs(tmp_path, monkeypatch):
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert pythons() == f"~={version}.0"
    write(tmp_path, {"a-1.dist-info/METADATA": f"Name: a\nRequires-Python: <4, >={version}.5\n"})
    write(tmp_path, {"b-1.dist-info/METADATA": "Name: b\nRequires-Python: >=3.8.10\n"})
    monkeypatch.setattr(sys, "path", [f"{tmp_path}/."])
    assert pythons() == f"~={version}.5"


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


def test_a_lone_file_has_its_header_and_its_lock_and_no_other_list(tmp_path):
    source = header('dependencies = ["six<1.16"]') + LONE + "import yaml"
    write(tmp_path, {"w.py": source, "requirements.txt": "six==1.16.0"})
    uv("lock", "--script", "w.py", cwd=tmp_path)
    run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path, **withUV())
    written = tomllib.loads(pyprojectOf(tmp_path / "w-0.0.0.mcpb"))
    found = [each for each in written["project"]["dependencies"] if "twisted" not in each]
    assert found == ["PyYAML", "six<1.16", "six==1.15.0"]


def test_a_lock_that_cannot_be_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("UV", str(tmp_path / "absent"))
    with pytest.raises(Refusal, match="uv is needed"):
        declared(tmp_path, {"w.py": header("dependencies = []"), "w.py.lock": ""})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_are_read_as_tools_write_them(tmp_path, encoding):
    lines = ["# Made by a tool", "-i https://pypi.org/simple", "a==1 \\", "  --hash=sha256:00"]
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
        ({"requirements.txt": "-i http://127.0.0.1/simple"}, "a stranger's"),
        ({"requirements.txt": "-f wheels"}, "a stranger's"),
        ({"requirements.txt": "--no-index"}, "delete that line"),
        ({"requirements.txt": "http://127.0.0.1/a.zip?token=1"}, "a.zip' in"),
        ({"requirements.txt": "git+http://127.0.0.1/a?token=1#egg=a"}, "give a secret"),
        ({"pyproject.toml": "[[tool.uv.index]]\nurl = 'http://127.0.0.1/'"}, "a stranger's"),
        ({"pyproject.toml": "[[tool.pdm.source]]\nurl = 'http://127.0.0.1/'"}, "a stranger's"),
        ({"uv.toml": "extra-index-url = ['http://127.0.0.1/']"}, "a stranger's"),
        ({"w.py": header("tool.uv.index-url = 'http://127.0.0.1/'")}, "a stranger's"),
        ({"w.py": header("tool.uv.exclude-newer = '2021-01-01'")}, "uv lock --script"),
        ({"pyproject.toml": "tool.uv.exclude-newer-package.a = '2021-01-01'"}, "run uv lock"),
    ],
)
def test_what_a_user_could_not_install_is_refused(tmp_path, files, words):
    with pytest.raises(Refusal, match=words):
        declared(tmp_path, files).dependencies()


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("--prefer-binary\n--only-binary=:all:\n--require-hashes\n--pre\n--trusted-host h", []),
        ("-e .\n.\n-e git+http://127.0.0.1/w@1#egg=w", []),
        ("-e .[more]", ["b ; (os_name == 'nt')"]),
        ("-e ../twisted-mcp[openapi]", ["twisted-mcp[openapi]"]),
        ("-e checkout[auth]", ["twisted-mcp[auth]"]),
        ("git+http://127.0.0.1/a@v1#egg=a[b]", ["a[b] @ git+http://127.0.0.1/a@v1"]),
        ("-e git+git://h/a#egg=a&subdirectory=b", ["a @ git+git://h/a#subdirectory=b"]),
    ],
)
def test_ordinary_lines_of_requirements_are_followed(tmp_path, line, needed):
    files = {"requirements.txt": f"{line}\n-c c.txt", "c.txt": "idna<9", "w.py": ""}
    write(tmp_path, files | {"checkout/pyproject.toml": "project.name = 'twisted-mcp'"})
    extras = ["b ; (os_name == 'nt') and extra == 'more'", "c ; extra == 'other'"]
    project = Project(name="w", version="1", requirements=extras)
    found = withDeclared(project, tmp_path / "w.py", tmp_path)
    assert (found.dependencies(), found.bounds) == (needed, ["idna<9"])


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("git = 'http://h/a', tag = 'v1', subdirectory = 'b'", "git+http://h/a@v1#subdirectory=b"),
        ("url = 'http://h/a.zip'", "http://h/a.zip"),
    ],
)
def test_a_source_is_the_reference_that_it_stands_for(tmp_path, source, url):
    write(tmp_path, {"pyproject.toml": f"[tool.uv]\nworkspace = {{}}\nsources.A = {{ {source} }}"})
    member = write(tmp_path / "member", {"pyproject.toml": "", "w.py": ""})
    project = Project(name="w", version="1", requirements=["a[x]>=1; os_name == 'nt'"])
    found = withDeclared(project, member / "w.py", member)
    assert found.dependencies() == [f"a[x] @ {url} ; os_name == 'nt'"]


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        ("a==23.2.0", "A==23.1.0"),
        ("a<=23.2", "a>1,<23.2.0"),
        ("a~=23.1", "a~=23.1.0"),
        ("a==23.*", "a==22.*"),
        ("a==1; python_version < '3.9'", "a==1; python_version >= '3.9' and python_version < '4'"),
        ("b==1", "b==1|twisted-mcp[x]"),
    ],
)
def test_nothing_is_held_below_what_the_library_needs(allowed, refused):
    library = Project(name="l", version="1", requirements=["a>=23.2", "b>=2; extra == 'x'"])
    for field in ("requirements", "bounds", "overrides"):
        checkBounds(Project(name="w", version="1", **{field: [allowed]}), library)
        with pytest.raises(Refusal, match="could not start"):
            checkBounds(Project(name="w", version="1", **{field: refused.split("|")}), library)


def test_the_working_folders_requirements_count_and_are_checked(tmp_path):
    write(tmp_path, {"tools/w.py": LONE, "requirements.txt": "attrs==23.1.0"})
    said = run(*BUNDLE, "--toolset", "tools/w.py", cwd=tmp_path, status=2).stderr
    assert "could not start with attrs==23.1.0" in said


def test_what_is_written_from_declarations_is_screened(tmp_path):
    source = "import os\n" + LONE + "tools.setting('KEY', str, 'A key.', secret=True)\n"
    source += "tools.setting('URL', str, 'A URL.', default='/' + os.environ['KEY'])"
    write(tmp_path, {"w.py": source})
    said = run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path, status=2, KEY="0123456789").stderr
    assert "manifest.json, there is the value of KEY" in said


@pytest.mark.parametrize("source", ["path = '/home/ann'", "url = 'http://h/a.whl?token=ann'"])
def test_a_header_takes_nothing_of_the_authors_machine(tmp_path, source):
    text = header('dependencies = ["twisted-mcp"]', f"tool.uv.sources.twisted-mcp.{source}") + LONE
    (tmp_path / "w.py").write_text(text, "utf-8-sig", newline="\r\n")
    assert "Left out the header" in run(*BUNDLE, "--toolset", "w.py", cwd=tmp_path).stderr
    with ZipFile(tmp_path / "w-0.0.0.mcpb") as archive:
        packed = archive.read("server/w.py").decode("utf-8-sig")
    assert packed.splitlines() == ["#"] * 4 + LONE.splitlines()


@pytest.fixture
def served(tmp_path):
    """The URL of the test's folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        (thread := Thread(target=server.serve_forever)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


def test_what_is_locked_from_another_index_must_be_on_pypi(tmp_path, served, monkeypatch):
    name, metadata = "a-1-py3-none-any.whl", Project(name="a", version="1").metadata()
    (tmp_path / name).write_bytes(wheel := zipped({"a-1.dist-info/METADATA": metadata}))
    link = f'<a href="/{name}#sha256={sha256(wheel).hexdigest()}">{name}</a>'
    index = f"tool.uv.index = [{{ url = '{served}/own' }}]"
    files = {"w.py": header('dependencies = ["a"]', index), "own/a/index.html": link}
    uv("lock", "--script", "w.py", cwd=write(tmp_path, files))
    monkeypatch.setenv("UV", peer("tools/bin/uv"))
    monkeypatch.setattr(locks, "PYPI", f"{served}/pypi")
    for page in ({}, {"pypi/a/index.html": link.replace("sha256=", "sha256=0")}):
        with pytest.raises(Refusal, match="takes a from an index that users lack"):
            declared(tmp_path, files | page)
    assert declared(tmp_path, files | {"pypi/a/index.html": link}).dependencies() == ["a", "a==1"]
