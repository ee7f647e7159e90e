"""What needs no process of its own."""

import errno
from types import SimpleNamespace

import pytest

from tests.support.programs import ROOT
from twisted_mcp._async.internals import sendPromptly
from twisted_mcp._platform import homes
from twisted_mcp._toolset.folders.folder import Folder


def test_a_socket_that_was_reset_may_refuse_its_options():
    asked = []

    def refuse(isEnabled):
        asked.append(isEnabled)
        raise OSError(errno.EINVAL, "Invalid argument")

    sendPromptly(SimpleNamespace(setTcpNoDelay=refuse))
    assert asked == [True]
    sources = (ROOT / "twisted_mcp").rglob("*.py")
    callers = [each.name for each in sources if ".setTcpNoDelay(" in each.read_text("utf-8")]
    assert callers == ["internals.py"]


@pytest.mark.parametrize(("name", "isServed"), [("\u200c.env", False), ("\u200cenv", True)])
def test_a_character_that_the_disk_skips_does_not_uncover_a_hidden_file(tmp_path, name, isServed):
    (tmp_path / name).write_text("secret")
    folder = Folder("files:///", tmp_path.resolve(), 100)
    assert (folder.read(name) is not None) == bool(folder.links()) == isServed


@pytest.mark.parametrize("pipx", [".local/pipx", "Library/Application Support/pipx"])
def test_a_child_with_another_home_keeps_pip_and_pipx(tmp_path, monkeypatch, pipx):
    monkeypatch.setattr(homes, "MACOS", True)
    for name in ("PIPX_HOME", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    settings = tmp_path / "Library/Application Support/pip/pip.conf"
    settings.parent.mkdir(parents=True)
    settings.touch()
    (tmp_path / pipx).mkdir(parents=True)
    places = homes.packagePlaces({"HOME": str(tmp_path)})
    assert (places["PIP_CONFIG_FILE"], places["PIPX_HOME"]) == (str(settings), str(tmp_path / pipx))
