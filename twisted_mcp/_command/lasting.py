"""A command that still works once the cache that `uvx` or `pipx run` started us from is cleared."""

import json
import os
import re
import sys
from importlib.metadata import Distribution, distributions
from pathlib import Path

from .._platform import commands
from .._toolset.packages import LIBRARY_PACKAGE, nameIn, normalName
from .terminal import UsageError

# How uv reached the packages this time. A host would start it without these.
_UV_VARIABLES = (
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
    *("UV_NO_INDEX", "UV_SYSTEM_CERTS", "UV_NATIVE_TLS", "SSL_CERT_FILE", "SSL_CERT_DIR"),
)


def lasting(command: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """If the program is in our own, cached environment: those that have uv make it again."""
    program, prefix = Path(command[0]), Path(sys.prefix)
    # An environment that uv has made for keeps has this tag too, but not above it.
    isCached = any((each / "CACHEDIR.TAG").is_file() for each in prefix.parents)
    if not (isCached and program.parent.resolve().is_relative_to(prefix.resolve())):
        return command, env
    name = program.name.removesuffix(commands.PROGRAM_SUFFIX)
    installed = {normalName(each.name): each for each in distributions() if each.name}
    owners = [key for key, each in installed.items() if name in each.entry_points.names]
    owner = owners[0] if owners else LIBRARY_PACKAGE
    uv = commands.find(os.environ.get("UV") or "uv", os.environ)
    if uv is None:
        raise UsageError(
            f"this runs from a cache, where an entry would not last; install it, as with "
            f"pipx install {installed[owner].name}, and run this again"
        )
    # Nothing records the extras and the --with that were asked for. They are what nothing needs.
    needed = {
        nameIn(requirement)
        for each in installed.values()
        for requirement in each.requires or ()
        if not re.search(r";.*\bextra\b", requirement)
    }
    others = [
        f"--with={_requirement(each)}"
        for key, each in sorted(installed.items())
        if key != owner and (key not in needed or each.read_text("direct_url.json"))
    ]
    python = f"--python={sys.version_info.major}.{sys.version_info.minor}"
    source = ["--from", _requirement(installed[owner])]
    words = [os.path.abspath(uv), "tool", "run", python, *source, *others, name, *command[1:]]
    # One that has a password in it is left to --env, since what is printed gets passed around.
    kept = {it: os.environ[it] for it in _UV_VARIABLES if "@" not in os.environ.get(it, "@")}
    if links := kept.get("UV_FIND_LINKS"):
        # The host starts uv in another folder.
        places = [os.path.abspath(it) if os.path.exists(it) else it for it in links.split(",")]
        kept["UV_FIND_LINKS"] = ",".join(places)
    return words, kept | env


def _requirement(installed: Distribution) -> str:
    """This very release, from where it came."""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{installed.name}=={installed.version}"
    url = origin["url"]
    if control := origin.get("vcs_info"):
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    if origin.get("subdirectory"):
        url += f"#subdirectory={origin['subdirectory']}"
    return f"{installed.name} @ {url}"
