"""A server as a bundle's manifest.json describes it, and as the registry's server.json does."""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from textwrap import shorten

from .._toolset.packages import normalName
from .._wire.codec import JSON
from .._wire.messages import present
from . import Refusal
from .project import Project

_SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
_FORMATS = {"file": "filepath", "directory": "filepath"}
_MAX_DESCRIPTION = 100


def manifest(project: Project, settings: Mapping[str, JSON], tools: Iterable[JSON]) -> JSON:
    """It asks for no Python among `compatibility`, since uv brings its own."""
    launch = {
        "command": "uv",
        "args": ["run", "--directory", "${__dirname}", "main.py"],
        "env": {name: f"${{user_config.{name}}}" for name in settings},
    }
    return present(
        manifest_version="0.4",
        name=project.name,
        display_name=project.title or None,
        version=_semantic(project.version),
        description=project.description,
        author={"name": project.author or "Unknown"},
        license=project.license or None,
        server={"type": "uv", "entry_point": "main.py", "mcp_config": launch},
        tools=[present(name=each["name"], description=each.get("description")) for each in tools],
        # Any toolset may gain some while it runs, and a prompt has no fixed text to list.
        tools_generated=True,
        prompts_generated=True,
        user_config={
            name: {"title": name.replace("_", " ").capitalize(), **each}
            for name, each in settings.items()
        },
    )


def serverJSON(
    name: str, project: Project, settings: Mapping[str, JSON], url: str | None, bundle: bytes
) -> JSON:
    """For the `bundle` once it is at `url`, or with no URL for the package on PyPI."""
    if not re.fullmatch(r"(?=.{3,200}\Z)[A-Za-z0-9.-]+/[A-Za-z0-9._-]+", name):
        raise Refusal(f"--server-json takes a name such as io.github.YOU/shop, not {name!r}")
    if url is not None and not re.fullmatch(r"https://[^\s/@]+/\S+", url):
        raise Refusal("--url takes the https:// address from which anyone can fetch the bundle")
    if url is not None:
        digest = sha256(bundle).hexdigest()
        package = {"registryType": "mcpb", "identifier": url, "fileSha256": digest}
    elif {project.name, normalName(project.name)} & set(project.scripts):
        package = {"registryType": "pypi", "identifier": project.name, "runtimeHint": "uvx"}
    else:
        raise Refusal(
            f"hosts would run uvx {project.name}, and there is no script of that name; add it to "
            "[project.scripts], or give --url to list the bundle instead"
        )
    rest = {
        "version": project.version,
        "transport": {"type": "stdio"},
        "environmentVariables": [_variable(*each) for each in settings.items()],
    }
    return {
        "$schema": _SCHEMA,
        "name": name,
        "description": shorten(project.description, _MAX_DESCRIPTION, placeholder="..."),
        "version": _semantic(project.version),
        "packages": [package | rest],
    }


def _variable(name: str, setting: JSON) -> JSON:
    default = setting.get("default")
    text = str(default).lower() if isinstance(default, bool) else str(default)
    return present(
        name=name,
        description=setting["description"],
        format=_FORMATS.get(setting["type"], setting["type"]),
        isRequired=setting["required"],
        isSecret=setting.get("sensitive"),
        default=None if default is None else text,
    )


def _semantic(version: str) -> str:
    """Hosts compare versions as SemVer, in which Python's 1.2rc1 is 1.2.0-rc1."""
    parts = re.fullmatch(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?[.-]?(.*)", version)
    if parts is None:
        raise Refusal(f"hosts cannot compare the version {version!r}; give one such as 1.2.0")
    numbers, rest = ".".join(str(int(each or 0)) for each in parts.groups()[:3]), parts[4]
    if re.match(r"\d|post|\+", rest):
        return f"{numbers}+{rest.strip('+').replace('+', '.')}"
    return f"{numbers}-{rest}" if rest else numbers
