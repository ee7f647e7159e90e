"""The variables that give a child another home, and leave it the user's installed packages."""

import os
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path

from . import MACOS, WINDOWS

if sys.platform == "win32":
    _CACHES = _DATA = "LOCALAPPDATA", "AppData/Local"
    _CONFIG = "APPDATA", "AppData/Roaming"
else:
    _CACHES = "XDG_CACHE_HOME", ".cache"
    _DATA = "XDG_DATA_HOME", ".local/share"
    _CONFIG = "XDG_CONFIG_HOME", ".config"


def variablesFor(home: Path, temporary: Path) -> dict[str, Path]:
    """Each variable that must name a folder of the child's own."""
    variables = {"HOME": home, "TMPDIR": temporary}
    if sys.platform == "win32":
        variables |= {"USERPROFILE": home, "TEMP": temporary, "TMP": temporary}
        variables |= {name: home / below for name, below in (_CACHES, _CONFIG)}
    return variables


def packagePlaces(given: Mapping[str, str]) -> dict[str, str]:
    """Where launchers keep packages and their settings, for a child that is `given` variables."""
    # npm reads its variables in either case.
    known = {name.upper(): value for name, value in [*os.environ.items(), *given.items()]}
    home = Path(given.get("HOME") or Path.home())
    caches, data, config = (
        Path(known.get(name) or home / below) for name, below in (_CACHES, _DATA, _CONFIG)
    )
    if sys.platform == "win32":
        native, pythons = caches, config / "uv/data/python"
        downloads = {"npm_config_cache": caches / "npm-cache", "UV_CACHE_DIR": caches / "uv/cache"}
        userBase, pipSettings = config / "Python", config / "pip/pip.ini"
    else:
        native = home / "Library/Caches" if MACOS else caches
        pythons = data / "uv/python"
        downloads = {"npm_config_cache": home / ".npm", "UV_CACHE_DIR": caches / "uv"}
        userBase, pipSettings = home / ".local", config / "pip/pip.conf"
    # pipx has moved more than once, and keeps to an older place if that is there.
    pipxHomes = [home / ".local/pipx", data / "pipx"]
    if MACOS:
        support = home / "Library/Application Support"
        pipxHomes.insert(1, support / "pipx")
        if os.path.isdir(support / "pip"):
            pipSettings = support / "pip/pip.conf"
    elif WINDOWS:
        pipxHomes[1:] = [home / "pipx", data / "pipx/pipx"]
    # These are made by the first download, and the rest only matter if they are there.
    downloads |= {"UV_PYTHON_INSTALL_DIR": pythons, "PIP_CACHE_DIR": native / "pip"}
    installed = {
        "npm_config_userconfig": home / ".npmrc",
        "UV_CONFIG_FILE": config / "uv/uv.toml",
        "UV_TOOL_DIR": pythons.with_name("tools"),
        "PIP_CONFIG_FILE": pipSettings,
        "PYTHONUSERBASE": userBase,
        "PIPX_HOME": next(filter(os.path.exists, pipxHomes), pipxHomes[0]),
        "BUN_INSTALL_CACHE_DIR": home / ".bun/install/cache",
        "DENO_DIR": native / "deno",
        "PLAYWRIGHT_BROWSERS_PATH": native / "ms-playwright",
        "PUPPETEER_CACHE_DIR": home / ".cache/puppeteer",
        "DOCKER_CONFIG": home / ".docker",
        "ASDF_DATA_DIR": home / ".asdf",
        "MISE_DATA_DIR": data / "mise",
        "VOLTA_HOME": home / ".volta",
    }
    places = downloads | {name: it for name, it in installed.items() if os.path.exists(it)}
    # A variable overrules these files, and `~` in them would be the child's home.
    npm = _npmSettings(known.get("NPM_CONFIG_USERCONFIG") or home / ".npmrc")
    uv = _uvSettings(known.get("UV_CONFIG_FILE") or installed["UV_CONFIG_FILE"])
    configured = {
        "npm_config_cache": npm.get("cache"),
        "npm_config_prefix": npm.get("prefix"),
        "UV_CACHE_DIR": uv.get("cache-dir"),
    }
    for name, place in configured.items():
        if type(place) is str:
            rooted = re.sub(r"^(~|\$\{HOME\})(?=[/\\]|$)", lambda _: str(home), place)
            places[name] = Path(os.path.expandvars(rooted))
    names = downloads | installed | configured
    chosen = {name: known.get(name.upper()) or places.get(name) for name in names}
    return {name: str(place) for name, place in chosen.items() if place}


def _npmSettings(file: str | Path) -> dict[str, str]:
    return dict(re.findall(r"""^ *(\w+) *= *["']?(.+?)["']? *$""", _textOf(file), re.MULTILINE))


def _uvSettings(file: str | Path) -> dict[str, object]:
    try:
        return tomllib.loads(_textOf(file))
    except tomllib.TOMLDecodeError:
        return {}  # uv will say what is wrong with it.


def _textOf(file: str | Path) -> str:
    try:
        return Path(file).read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
