"""A process loads only what it uses, and each package and class says what it is for."""

import ast
import json
import subprocess

from ..streams.host import PYTHON, SERVE, run, textsIn
from ..support.programs import ROOT, TWISTD
from ..support.wire import callLine

FEATURES = ("_http", "_auth", "_cluster", "_visibility", "_client", "_command", "_testing")
FEATURES += ("_fetch", "_signin", "_metrics", "_extensions.skills", "_extensions.supplied")
FEATURES += ("_extensions.search", "_extensions.longresults", "_extensions.jobs", "_bundle")
SERVER = ("_server", "_app", "_toolset", "_handshake", "_streams", "_extensions", "_http")


def within(modules, packages):
    return sorted(
        each for each in modules if f"{each}.".startswith(tuple(f"{p}." for p in packages))
    )


def loadedBy(module):
    source = f"import sys, {module}; print(*sys.modules)"
    modules = subprocess.check_output([PYTHON, "-c", source], text=True).split()
    assert module in modules
    return modules


def ours(names):
    return [f"twisted_mcp.{name}" for name in names]


def test_a_stdio_server_with_plain_tools_loads_no_feature_that_it_does_not_use(tmp_path):
    output = run([TWISTD, *SERVE], tmp_path, callLine(1, "modules")).stdout
    modules = json.loads(textsIn(output)[1])
    libraries = ["twisted.web", "httptools", "sqlite3", "txredisapi", "joserfc"]
    libraries += ["prometheus_client"]
    libraries += ["jsonschema_rs", "pydantic", "yaml", "twisted_mcp._extensions.apps"]
    assert "twisted_mcp._server.dispatch.session" in modules
    assert within(modules, libraries + ours(FEATURES)) == []
    assert [each for each in within(modules, ["twisted_mcp"]) if "redis" in each] == []


def test_the_plugin_imports_no_reactor_and_no_tls():
    # Not in a running server: where pyOpenSSL is installed, Twisted's own reactors import it.
    modules = loadedBy("twisted_mcp._twistd.plugin")
    assert within(modules, ["twisted.internet.reactor", "OpenSSL", "twisted.internet.ssl"]) == []


def test_http_loads_nothing_of_signing_in_until_that_is_used():
    assert within(loadedBy("twisted_mcp.web"), ["twisted_mcp._signin"]) == []


def test_the_client_loads_no_server():
    assert within(loadedBy("twisted_mcp.client"), ours(SERVER)) == []


def test_the_client_and_the_command_load_no_login_until_one_is_used():
    for module in ("twisted_mcp.client", "twisted_mcp._command.running"):
        assert within(loadedBy(module), ["twisted_mcp._client.oauth", "joserfc"]) == []
    assert within(loadedBy("twisted_mcp._client.oauth.ondemand"), ["joserfc"]) == []


def test_each_module_and_class_has_a_docstring():
    missing = []
    for path in (ROOT / "twisted_mcp").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node):
                missing.append(f"{path.relative_to(ROOT)} {getattr(node, 'name', '')}")
    assert missing == []
