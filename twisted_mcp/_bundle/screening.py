"""What must stay out of a bundle: secrets, clutter, and what only this machine could use."""

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from .._platform.filenames import isSpecial
from . import Refusal
from .ignoring import ignored

_CLUTTER = (
    *(".*", "__pycache__", "node_modules", "*.egg-info", "thumbs.db", "desktop.ini"),
    *("*.py[co]", "*.log", "*.mcpb", "*~", "*.bak", "*.orig", "*.swp"),
)
# These are of a file or of its folder. Python's own files are never judged by their names.
_PRIVATE = (
    *("*.env", "*.env.*", "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("*.ppk", "*.kdbx", "*.gpg", "*.tfstate*", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *("*secret*", "*credential*", "*password*", "*service?account*", "*api*key*"),
    *("token", "tokens", "token.*", "tokens.*", "*[-_]token.*", "keys", "key.*", "keys.*"),
    *("*.db", "*.db-*", "*.db.*", "*.sqlite*", "*.duckdb*", "*.rdb", "*.mdb", "*.accdb"),
)
# How those of SQLite, with its write-ahead log, and of DuckDB begin.
_DATABASE = re.compile(rb"SQLite format 3\0|\x37\x7f\x06[\x82\x83]|.{8}DUCK.\0", re.DOTALL)
_VARIABLES = (".env*", "*.env", "*.env.*")
_SAMPLES = ("*example*", "*sample*", "*template*", "*.dist")
_KEY = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----[^\0]{0,200}?[A-Za-z0-9+/]{60}"
    # Tokens whose issuers mark them: GitHub, Slack, PyPI, OpenAI, Anthropic, Stripe, GitLab, AWS.
    rb"|\b(gh[opsu]_|github_pat_|xox[bp]-|pypi-AgE|sk-(ant|proj)-|sk_live_)[\w-]{24}"
    rb"|\bglpat-[\w-]{20}|\bAKIA[A-Z2-7]{16}\b"
)
# A shorter value could be in a file by chance.
_LEAST_SECRET = 8


def isClutter(path: Path) -> bool:
    isEnvironment = any(os.path.exists(path / each) for each in ("pyvenv.cfg", "conda-meta"))
    return isEnvironment or _matches(path.name, _CLUTTER)


def screen(
    root: Path, files: Collection[Path], forced: Collection[Path], secrets: Mapping[str, str]
) -> tuple[dict[str, bytes], dict[str, str]]:
    """By relative path: the content of each file that may go in, and why each other may not.

    `forced` are the files that the author has named. `secrets` are those settings' present values.
    """
    names = {each.relative_to(root).as_posix(): each for each in sorted(files)}
    listed, values = ignored(root, names), _valuesOf(secrets, files)
    taken, left = {}, {}
    for name, path in names.items():
        if path in forced:
            taken[name] = path.read_bytes()
        elif reason := listed.get(name) or _objection(root, name):
            left[name] = reason
        elif reason := _secretIn(content := path.read_bytes(), values):
            if path.suffix == ".py":
                raise Refusal(f"in {name}, {reason}; take that out, and declare a setting for it")
            left[name] = reason
        elif reason := _privateData(path, content, secrets):
            left[name] = reason
        else:
            taken[name] = content
    _checkPortable(taken)
    return taken, left


def screenWritten(
    written: Mapping[str, bytes], files: Collection[Path], secrets: Mapping[str, str]
) -> None:
    """For what we write from the author's declarations, of which nothing can be left out."""
    values = _valuesOf(secrets, files)
    for name, content in written.items():
        if reason := _secretIn(content, values):
            raise Refusal(
                f"in the bundle's {name}, {reason}; take that out of the dependency, description "
                "or default that it comes from"
            )


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name.lower(), each) for each in patterns)


def _objection(root: Path, name: str) -> str | None:
    path = root / name
    if isClutter(path):
        return "it is hidden, or clutter"
    if not path.is_file():
        return "it is not an ordinary file"
    if path.is_symlink() and path.suffix != ".py":
        return "it is a link"
    top, *rest = name.split("/")
    # A package may well be called secret_santa.
    parts = rest if (root / top / "__init__.py").is_file() else [top, *rest]
    if path.suffix != ".py" and any(_matches(each, _PRIVATE) for each in parts):
        return "by its name, it may be private"
    return None


def _valuesOf(secrets: Mapping[str, str], files: Collection[Path]) -> list[tuple[str, str]]:
    """With those in each `.env` file that the author's own runs could have read."""
    found = list(secrets.items())
    folders = {folder for each in (*files, Path.cwd() / "-") for folder in each.parents}
    for folder in sorted(folders) if secrets else ():
        for file in (file for each in _VARIABLES for file in folder.glob(each)):
            # One above the project may be another user's.
            with suppress(OSError):
                if file.is_file() and not _matches(file.name, _SAMPLES):
                    data = file.read_bytes()
                    # PowerShell's `>>` adds UTF-16 to a file of any encoding.
                    text = data.decode(json.detect_encoding(data), "ignore").replace("\0", "")
                    for line in parse_stream(StringIO(text, newline=None)):
                        if line.key and line.key in secrets:
                            found.append((line.key, line.value or ""))
    return [(name, value) for name, value in found if len(value) >= _LEAST_SECRET]


def _secretIn(content: bytes, values: Collection[tuple[str, str]]) -> str | None:
    for name, value in values:
        wide = (value.encode(each, "replace") for each in ("utf-16-le", "utf-16-be"))
        if any(it in content for it in (os.fsencode(value), json.dumps(value).encode(), *wide)):
            return f"there is the value of {name}"
    # Without its zeros, the ASCII in UTF-16 is plain.
    if any(map(_KEY.search, {content, content.replace(b"\0", b"")})):
        return "there is a private key or a token"
    return None


def _privateData(path: Path, content: bytes, secrets: Collection[str]) -> str | None:
    if _DATABASE.match(content):
        return "it is a database"
    # As a host's settings do. In code and in prose, what follows the name is seldom the value.
    for name in secrets if path.suffix not in (".py", ".md", ".rst") else ():
        setting = rf"""\b{name}["']? *[:=] *["']?[\w+/=.-]{{{_LEAST_SECRET},}}["']?\s*([,}}]|$)"""
        if re.search(setting.encode(), content.replace(b"\0", b""), re.MULTILINE):
            return f"it sets {name}"
    return None


def _checkPortable(names: Collection[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.endswith((".so", ".pyd", ".dylib")):
            raise Refusal(f"{name} is compiled for one system; publish it, and depend on that")
        if isSpecial(name, onWindows=True) or seen.setdefault(name.casefold(), name) != name:
            raise Refusal(f"{name} cannot be unpacked on Windows under that name; rename it")
