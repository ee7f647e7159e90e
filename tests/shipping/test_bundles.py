"""`twisted-mcp bundle`, judged by the official tool and client, and by the registry's schema."""

import json
import shutil
import sqlite3
import tomllib
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import jsonschema_rs
import pytest

from twisted_mcp._bundle import Refusal
from twisted_mcp._bundle.descriptions import manifest, serverJSON
from twisted_mcp._bundle.project import Project, projectOf, undeclared
from twisted_mcp._bundle.screening import screen
from twisted_mcp._toolset.packages import packageOf
from twisted_mcp._wire.messages import SERVER_INFO

from ..support.programs import BIN, ROOT, peer, program
from ..support.wire import callLine, textOf
from .shop import FILES, PYPROJECT, SERVER, run, withUV, write

BUNDLE = (BIN / "twisted-mcp", "bundle")
URL = "https://github.com/ann/shop/releases/download/v3.4.5/shop-mcp-3.4.5.mcpb"
KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64
UNWANTED = {
    ".env": "",
    "prod.env": "",
    ".git/config": "",
    "env/pyvenv.cfg": "",
    "env/lib/site.py": "",
    "__pycache__/server.cpython-311.pyc": "",
    "node_modules/x/index.js": "",
    "server.PEM": "",
    "id_ed25519": "",
    "secrets/prod.json": "",
    "client_secret_1.json": "",
    "orders.db": "",
    "debug.log": "",
    "ignored.py": "",
    "robot.json": json.dumps({"private_key": KEY}),
    "notes.txt": "ghp_" + "a" * 36,
    "local.toml": "key = 'the value of the key'",
}
# What the official library makes of a manifest, as a host does.
LAUNCH = """
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";
const options = { systemDirs: {}, pathSeparator: "/", ...JSON.parse(process.argv.at(-1)) };
console.log(JSON.stringify(await getMcpConfigForManifest(options)));
"""


def install(bundle, folder, **settings):
    """Unpack and validate it with the official tool. Gives the command, arguments and variables."""
    node, js = peer("node/bin/node"), peer("js")
    mcpb = (node, peer("js/node_modules/.bin/mcpb"))
    run(*mcpb, "unpack", bundle, folder, cwd=js)
    assert "passes" in run(*mcpb, "validate", folder / "manifest.json", cwd=js).stdout
    described = json.loads((folder / "manifest.json").read_text())
    plan = json.dumps({"manifest": described, "extensionPath": str(folder), "userConfig": settings})
    launch = json.loads(run(node, "--input-type=module", "-e", LAUNCH, plan, cwd=js).stdout)
    return launch | {"env": launch["env"] | withUV()}


def checkSchema(listing):
    path = peer("registry/skillsaw/schemas/mcp_registry/v2025_12_11/server.schema.json")
    schema = json.loads(Path(path).read_text())
    assert listing["$schema"] == schema["$id"]
    jsonschema_rs.validate(schema, listing, validate_formats=True)


def packed(bundle):
    with ZipFile(bundle) as archive:
        names = [each for each in archive.namelist() if ".dist-info/" not in each]
    return sorted(each.removeprefix("server/") for each in names if each.startswith("server/"))


def test_the_official_client_calls_a_bundle_of_the_sqlite_example(tmp_path):
    with closing(sqlite3.connect(database := tmp_path / "my shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    made = run(*BUNDLE, "--toolset", "twisted_mcp.examples.sqlite", cwd=tmp_path).stdout.strip()
    launch = install(tmp_path / made, tmp_path / "a folder", TWISTED_MCP_SQLITE=str(database))
    plan = json.dumps({"launch": launch, "mode": "legacy", "calls": [["listTables", {}]]})
    client = (peer("mcp2/bin/python"), ROOT / "tests/hosts/python_client.py")
    [result] = json.loads(run(*client, plan, cwd="/").stdout)["results"]
    assert result["structuredContent"] == {"result": ["orders"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A bundle of an untidy project, with its server.json."""
    project = write(tmp_path_factory.mktemp("shop"), FILES | {".gitignore": "ignored.py"})
    write(project / "src/shop_mcp", UNWANTED | {"public.pem": ""})
    (project / "src/shop_mcp/link.txt").symlink_to(project / ".gitignore")
    run(program("git"), "init", "-q", cwd=project)
    flags = ("--server-json", "io.github.ann/shop", "--url", URL)
    flags += ("--include", "src/shop_mcp/public.pem")
    done = run(*BUNDLE, *flags, cwd=project, SHOP_KEY="the value of the key")
    return project / "shop-mcp-3.4.5.mcpb", json.loads(done.stdout), done.stderr


def test_secrets_and_clutter_stay_out_and_the_author_is_told(shop):
    wanted = ("__init__.py", "greeting.txt", "public.pem", "server.py")
    assert packed(shop[0]) == [f"shop_mcp/{each}" for each in wanted]
    assert "Left out shop_mcp/local.toml: there is the value of SHOP_KEY" in shop[2]


def test_a_project_runs_from_its_bundle_with_its_own_version_and_settings(shop, tmp_path):
    launch = install(shop[0], tmp_path, SHOP_KEY="k1", SHOP_LOUD=True)
    command, line = (launch["command"], *launch["args"]), callLine(1, "settings").decode()
    result = json.loads(run(*command, cwd="/", input=line, **launch["env"]).stdout)["result"]
    assert textOf(result) == "hello 3.4.5 k1 20 True None"
    assert result["_meta"][SERVER_INFO] == {"name": "shop-mcp", "version": "3.4.5"}
    described = json.loads((tmp_path / "manifest.json").read_text())
    assert described["author"] == {"name": "Ann Müller"}
    assert described["user_config"]["SHOP_KEY"]["sensitive"]
    assert described["user_config"]["SHOP_FOLDER"] == {
        "title": "Shop folder",
        "type": "directory",
        "description": "For receipts.",
        "required": False,
        "default": "~/receipts",
    }
    # Every dependency has a build for the other systems, so that none needs a compiler there.
    for package in tomllib.loads((tmp_path / "uv.lock").read_text())["package"]:
        if "registry" in package["source"]:
            wheels = " ".join(each["url"] for each in package["wheels"])
            assert "none-any" in wheels or ("win_amd64" in wheels and "macosx" in wheels), package


def test_server_json_fits_the_registrys_schema(shop):
    checkSchema(shop[1])
    [package] = shop[1]["packages"]
    assert package["identifier"] == URL
    assert package["fileSha256"] == sha256(shop[0].read_bytes()).hexdigest()
    keys = ("format", "isRequired", "isSecret", "default")
    assert {it["name"]: tuple(map(it.get, keys)) for it in package["environmentVariables"]} == {
        "SHOP_KEY": ("string", True, True, None),
        "SHOP_LIMIT": ("number", False, None, "20"),
        "SHOP_FOLDER": ("filepath", False, None, "~/receipts"),
        "SHOP_LOUD": ("boolean", False, None, "false"),
        "SHOP_NOTE": ("string", False, None, None),
    }


def test_with_no_url_it_lists_a_package_that_uvx_can_run():
    project = Project(name="shop", version="1.0", description="long " * 40, scripts={"shop": ""})
    listing = serverJSON("io.github.ann/shop", project, {}, None, b"")
    checkSchema(listing)
    assert listing["packages"][0]["registryType"] == "pypi"
    with pytest.raises(Refusal, match="no script of that name"):
        serverJSON("io.github.ann/shop", Project(name="shop", version="1"), {}, None, b"")


def test_a_lone_file_takes_only_what_it_imports_and_must_load_from_that(tmp_path):
    source = (
        "import yaml, helper\nfrom twisted_mcp import Toolset\n"
        "tools = Toolset('My weather')\nopen('cities.csv').close()\n"
    )
    files = {"weather.py": source, "helper.py": "def f():\n    import later", "later.py": ""}
    folder = write(tmp_path / "home", files | {"cities.csv": "", "diary.txt": "", "other.py": ""})
    refused = run(*BUNDLE, "--toolset", "weather.py", cwd=folder, status=2).stderr
    assert "Left out cities.csv, which the code mentions" in refused and "--include" in refused
    made = []
    # From another place, and with other times on the files.
    for place in (folder, shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)):
        run(*BUNDLE, "--toolset", "weather.py", "--include", "cities.csv", cwd=place)
        made.append(place / "My-weather-0.0.0.mcpb")
    assert packed(made[0]) == ["cities.csv", "helper.py", "later.py", "weather.py"]
    assert made[0].read_bytes() == made[1].read_bytes()
    with ZipFile(made[0]) as archive:
        assert b'"PyYAML>=' in archive.read("pyproject.toml")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.py": KEY}, "in a.py, there is a private key"),
        ({"fast.so": ""}, "compiled for one system"),
        ({"aux.txt": ""}, "cannot be unpacked on Windows"),
        ({"a.txt": "", "A.txt": ""}, "cannot be unpacked on Windows"),
    ],
)
def test_files_that_must_not_travel_are_refused(tmp_path, files, words):
    with pytest.raises(Refusal, match=words):
        screen(tmp_path, list(write(tmp_path, files).iterdir()), [], {})


@pytest.mark.parametrize(
    ("dependencies", "outcome"),
    [
        ("'Twisted_MCP[auth] @ file:///x', 'a>=1'", ["twisted-mcp[auth]", "a>=1"]),
        ("'a @ git+https://x.test/a@v1'", ["a @ git+https://x.test/a@v1"]),
        ("'a @ file:///home/ann/a'", "a file on this machine"),
        ("'a @ git+https://ann:hunter2@x.test/a'", "has a password"),
        ("'a @ git+ssh://ann:hunter2@x.test/a'", "has a password"),
        ("'a @ git+ssh://git@x.test/a@v1'", ["a @ git+ssh://git@x.test/a@v1"]),
        ("'a @ https://x.test/a.whl?private_token=1'", "parameter private_token would"),
    ],
)
def test_each_dependency_is_one_that_others_can_fetch(tmp_path, dependencies, outcome):
    text = PYPROJECT.replace('["twisted-mcp"]', f"[{dependencies}]")
    package = packageOf(str(write(tmp_path, {"pyproject.toml": text}) / "shop.py"))
    if isinstance(outcome, list):
        assert projectOf(package).dependencies() == outcome
    else:
        with pytest.raises(Refusal, match=outcome):
            projectOf(package).dependencies()


def test_a_version_becomes_one_that_hosts_can_compare():
    wanted = {"2": "2.0.0", "1.2rc1": "1.2.0-rc1", "2026.01.3.post1": "2026.1.3+post1"}
    assert {
        it: manifest(Project(name="a", version=it), {}, [])["version"] for it in wanted
    } == wanted


def test_a_package_that_only_the_author_has_is_refused_if_needed_and_else_named(tmp_path):
    module = "src/shop_mcp/server.py"
    write(tmp_path, FILES | {module: "from yaml.loader import Loader\n" + SERVER})
    assert "needs PyYAML, which its users" in run(*BUNDLE, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.glob("*.mcpb"))
    optional = "try:\n    import yaml\nexcept ImportError:\n    DATA = 'data/plain.txt'\n"
    write(tmp_path, {module: optional + SERVER, "data/plain.txt": ""})
    said = run(*BUNDLE, cwd=tmp_path).stderr
    assert "Left out PyYAML, which the code imports" in said
    assert "Left out ../data, which the code mentions" in said


@pytest.mark.parametrize(
    ("requirements", "absent"),
    [
        ([], {"yaml": "PyYAML"}),
        (["pyyaml ; extra == 'more'", "other ; os_name == 'other'"], {"yaml": "PyYAML"}),
        (["pyyaml>=6"], {}),
        (["Twisted_MCP[tls, skills]"], {}),
        (["not-installed-here"], {}),
    ],
)
def test_what_a_dependency_brings_counts_as_declared(requirements, absent):
    project = Project(name="shop", version="1", requirements=requirements)
    found = undeclared(project)
    assert {it: found[it] for it in ("yaml", "attr", "automat") if it in found} == absent
