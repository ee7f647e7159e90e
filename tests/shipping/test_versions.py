"""A name goes with the version of whoever chose it, and never with this library's."""

import runpy

import pytest

from twisted_mcp import __version__
from twisted_mcp._client.settings import Settings
from twisted_mcp._wire.messages import SERVER_INFO

from ..support.wire import Wire
from .shop import PYPROJECT, write

INSTALLED = {
    "shop_mcp-1.2.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop-mcp\nVersion: 1.2\n",
    "shop_mcp-1.2.dist-info/RECORD": "code/shop.py,,\r\n",
}
PROJECT = {"pyproject.toml": PYPROJECT}
IMPORTS = "from twisted_mcp import *\nfrom twisted_mcp.examples import sqlite\n"


@pytest.mark.parametrize(
    ("files", "served", "name", "version"),
    [
        (INSTALLED | PROJECT, "Toolset('shop')", "shop", "1.2"),
        (INSTALLED, "Toolset()", "shop-mcp", "1.2"),
        (PROJECT, "Toolset('shop')", "shop", "3.4.5"),
        ({"pyproject.toml": "\ufeff" + PYPROJECT}, "Toolset()", "shop-mcp", "3.4.5"),
        (PROJECT, "Server(sqlite.tools, name='mine')", "mine", "3.4.5"),
        (PROJECT, "Server(Toolset('shop'), version='9')", "shop", "9"),
        (PROJECT, "Server([Toolset('shop'), sqlite.tools])", "shop+sqlite", "0.0.0"),
        (PROJECT, "Server(sqlite.tools)", "sqlite", "0.0.0"),
        (PROJECT, "Toolset('shop', scopes=['admin'])", "twisted_mcp", __version__),
        ({"pyproject.toml": "[broken"}, "Toolset('shop')", "shop", "0.0.0"),
        ({}, "Toolset('shop')", "shop", "0.0.0"),
        ({}, "Server(Toolset(), name='mine')", "mine", "0.0.0"),
        ({}, "Toolset()", "twisted_mcp", __version__),
    ],
)
def test_what_a_server_announces(tmp_path, files, served, name, version):
    write(tmp_path, files | {"code/shop.py": f"{IMPORTS}served = {served}\n"})
    served = runpy.run_path(str(tmp_path / "code/shop.py"))["served"]
    wire = Wire(served)
    announced = wire.result("server/discover")["_meta"][SERVER_INFO]
    wire.server.close()
    assert announced == {"name": name, "version": version}


def test_what_a_client_announces():
    assert Settings().identity == {"name": "twisted_mcp", "version": __version__}
    assert Settings(name="mine").identity == {"name": "mine", "version": "0.0.0"}
    assert Settings(name="mine", version="2").identity == {"name": "mine", "version": "2"}
