"""Settings as people paste them."""

import json
from pathlib import Path

import pytest

from twisted_mcp import ToolError, Toolset
from twisted_mcp._toolset.usersettings import BUNDLE_VARIABLE

from ..support.programs import BIN
from .shop import run, write
from .test_settings import MOUNTED

HOME = Path.home()


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Path, '"/a b"', Path("/a b")),
        (Path, "'~/a b'", HOME / "a b"),
        (Path, "${HOME}/Documents", HOME / "Documents"),
        (Path, "$HOME/a", HOME / "a"),
        (Path, '"%USERPROFILE%/a"', HOME / "a"),
        (Path, "${SHOP_BASE}/a", Path("/base/a")),
        (Path, "/$HOME/100%a%/Ann's", Path("/$HOME/100%a%/Ann's")),
        (Path, "\u202a/a", Path("/a")),
        (str, "\ufeffabc\r\n", "abc"),
        (str, '"${HOME}"', '"${HOME}"'),
        (int, "\ufeff5", 5),
        (str, "\ufeff", None),
    ],
)
def test_what_comes_with_pasting_is_no_part_of_a_value(monkeypatch, kind, text, value):
    monkeypatch.setenv("SHOP_BASE", "/base")
    monkeypatch.setenv("SHOP_X", text)
    assert Toolset().setting("SHOP_X", kind, "An x.", default=None)() == value


@pytest.mark.parametrize("text", ["${SHOP_UNSET}/a", "%SHOP_UNSET%/a", "~nobody-at-all/a"])
def test_a_path_that_cannot_be_filled_in_is_refused(monkeypatch, text):
    monkeypatch.setenv("SHOP_X", text)
    with pytest.raises(ToolError, match="SHOP_X must be a full path"):
        Toolset().setting("SHOP_X", Path, "An x.")()


def test_in_a_bundle_only_the_authors_default_may_be_relative(monkeypatch):
    read = Toolset().setting("SHOP_X", Path, "An x.", default="prices.csv")
    monkeypatch.setenv("SHOP_X", "mine.csv")
    assert read() == Path("mine.csv")
    monkeypatch.setenv(BUNDLE_VARIABLE, "1")
    with pytest.raises(ToolError, match="SHOP_X must be a full path"):
        read()
    monkeypatch.setenv("SHOP_X", "prices.csv")
    assert read() == Path("prices.csv")


def test_config_reads_a_path_as_the_server_does(tmp_path):
    write(tmp_path, {"shop.py": MOUNTED})
    flags = ("--toolset", "shop.py", "--env", 'SHOP_FILE="${HOME}/a b"')
    entry = json.loads(run(BIN / "twisted-mcp", "config", *flags, cwd=tmp_path).stdout)
    assert entry["mcpServers"]["shop"]["env"]["SHOP_FILE"] == str(HOME / "a b")
