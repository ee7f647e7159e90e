"""What a toolset's user must supply, as the running code and `config` see it."""

import json
from pathlib import Path
from typing import Annotated

import pytest

from twisted_mcp import Depends, ToolError, Toolset

from ..support.programs import BIN
from ..support.wire import Wire, callLine, textOf
from .shop import run, write


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (str, " é x\r\n", "é x"),
        (int, " 12 ", 12),
        (float, "2.5", 2.5),
        (bool, "TRUE", True),
        (bool, "0", False),
        (Path, "~/a b", Path.home() / "a b"),
        (int, "", None),
        (Path, "${user_config.SHOP_X}", None),
    ],
)
def test_a_value_is_read_as_people_and_hosts_give_it(monkeypatch, kind, text, value):
    monkeypatch.setenv("SHOP_X", text)
    assert Toolset().setting("SHOP_X", kind, "An x.", default=None)() == value


@pytest.mark.parametrize(
    ("kind", "text"), [(int, "2.5"), (float, "1,5"), (float, "nan"), (bool, "y")]
)
def test_a_wrong_value_does_not_give_way_to_the_default(monkeypatch, kind, text):
    monkeypatch.setenv("SHOP_X", text)
    with pytest.raises(ToolError, match=f"SHOP_X must be .*, not '{text}'"):
        Toolset().setting("SHOP_X", kind, "An x.", default=kind(1))()


@pytest.mark.parametrize(
    ("name", "kind", "options", "words"),
    [
        ("A-B", str, {}, "cannot name a variable"),
        ("A", list, {}, "its kind must be"),
        ("A", str, {"folder": True}, "for the kind Path"),
        ("A", str, {"secret": True, "default": "hunter2"}, "defaults are published"),
        ("A", int, {"default": "many"}, "the default of A must be a whole number"),
        ("TAKEN", str, {}, "declared twice"),
    ],
)
def test_a_wrong_declaration_is_refused(name, kind, options, words):
    tools = Toolset()
    tools.setting("TAKEN", str, "The first.")
    with pytest.raises((TypeError, ValueError), match=words):
        tools.setting(name, kind, "An x.", **options)


def test_a_setting_can_be_a_dependency(monkeypatch):
    monkeypatch.setenv("SHOP_X", "7")
    tools = Toolset()
    size = tools.setting("SHOP_X", int, "An x.")

    @tools.tool
    def double(given: Annotated[int, Depends(size)]) -> int:
        return given * 2

    assert textOf(Wire(tools).call("double")) == "14"


MOUNTED = """\
from pathlib import Path
from twisted_mcp import Toolset

class Shop:
    tools = Toolset()
    tools.setting("SHOP_KEY", str, "Your key.", secret=True)
    tools.setting("SHOP_LIMIT", int, "The most orders.", default=20)
    tools.setting("SHOP_FILE", Path, "The orders.")

tools = Toolset("shop")
tools.mount(Shop().tools)
"""


def test_a_server_does_not_start_and_names_all_that_is_wrong(tmp_path):
    write(tmp_path, {"shop.py": MOUNTED})
    command = (BIN / "twisted-mcp", "serve", "--toolset", "shop.py")
    done = run(*command, cwd=tmp_path, status=1, input=callLine(1, "x").decode(), SHOP_LIMIT="ten")
    for words in ("SHOP_KEY is not set (Your key)", "SHOP_FILE is not set", "SHOP_LIMIT must be"):
        assert words in done.stderr
    assert "Traceback" not in done.stderr
    # The client learns their names, and no value.
    assert json.loads(done.stdout)["error"]["message"] == (
        "the server failed to start; set or correct SHOP_KEY, SHOP_LIMIT, SHOP_FILE in its settings"
    )


def test_config_leaves_a_blank_for_what_is_required_and_copies_no_secret(tmp_path):
    write(tmp_path, {"shop.py": MOUNTED})
    command = (BIN / "twisted-mcp", "config", "--toolset", "shop.py", "--env", "SHOP_FILE=a.db")
    done = run(*command, cwd=tmp_path, SHOP_KEY="hunter2", PYTHONPATH="")
    env = json.loads(done.stdout)["mcpServers"]["shop"]["env"]
    assert env == {"SHOP_KEY": "", "SHOP_FILE": str(tmp_path / "a.db")}
    assert done.stderr.splitlines() == [
        'Fill in SHOP_KEY under "env": Your key.',
        'You may add SHOP_LIMIT under "env": The most orders. (default: 20)',
    ]
