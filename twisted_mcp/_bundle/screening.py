"""What must stay out of a bundle: secrets, clutter, and what only this machine could use."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from .._platform.filenames import isSpecial
from . import Refusal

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
    *("*.db", "*.db-*", "*.sqlite*"),
)
_KEY = re.compile(
    rb"PRIVATE KEY( BLOCK)?-----[^\0]{0,200}?[A-Za-z0-9+/]{60}"
    # Tokens whose issuers mark them: GitHub, Slack, PyPI, OpenAI and Anthropic, Stripe, and AWS.
    rb"|\b(gh[opsu]_|github_pat_|xox[bp]-|pypi-AgE|sk-(ant|proj)-|sk_live_)[\w-]{24}"
    rb"|\bAKIA[A-Z2-7]{16}\b"
)
# A shorter value could be in a file by chance.
_LEAST_SECRET = 8


def isClutter(path: Path) -> bool:
    isEnvironment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
    return isEnvironment or _matches(path.name, _CLUTTER)


def screen(
    root: Path, files: Collection[Path], forced: Collection[Path], secrets: Mapping[str, str]
) -> tuple[dict[str, bytes], dict[str, str]]:
    """By relative path: the content of each file that may go in, and why each other may not.

    `forced` are the files that the author has named. `secrets` are the values of those settings.
    """
    names = {each.relative_to(root).as_posix(): each for each in sorted(files)}
    ignored = _ignoredByGit(root, names) if names else set()
    taken, left = {}, {}
    for name, path in names.items():
        if path in forced:
            taken[name] = path.read_bytes()
        elif reason := "git ignores it" if name in ignored else _objection(root, name):
            left[name] = reason
        elif reason := _secretIn(content := path.read_bytes(), secrets):
            if path.suffix == ".py":
                raise Refusal(f"in {name}, {reason}; take that out, and declare a setting for it")
            left[name] = reason
        else:
            taken[name] = content
    _checkPortable(taken)
    return taken, left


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


def _secretIn(content: bytes, secrets: Mapping[str, str]) -> str | None:
    for name, value in secrets.items():
        if len(value) >= _LEAST_SECRET and os.fsencode(value) in content:
            return f"there is the value of {name}"
    return "there is a private key or a token" if _KEY.search(content) else None


def _ignoredByGit(root: Path, names: Collection[str]) -> set[str]:
    with suppress(FileNotFoundError):
        command = ["git", "--literal-pathspecs", "ls-files", "-zoi", "--exclude-standard", "--"]
        command += {each.partition("/")[0] for each in names}
        said = subprocess.run(command, input=b"", cwd=root, capture_output=True).stdout
        ignored = set(map(os.fsdecode, said.split(b"\0")))
        # If it ignores them all, as in a virtual environment, the repository is not about them.
        if not ignored.issuperset(names):
            return ignored
    return set()


def _checkPortable(names: Collection[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.endswith((".so", ".pyd", ".dylib")):
            raise Refusal(f"{name} is compiled for one system; publish it, and depend on that")
        if isSpecial(name, onWindows=True) or seen.setdefault(name.casefold(), name) != name:
            raise Refusal(f"{name} cannot be unpacked on Windows under that name; rename it")
