"""`config`: the JSON for a host's settings, which depends on no folder and no environment."""

import os
import re
from pathlib import Path

from .._client.connecting import isURL, spawn
from .._client.errors import Disconnected
from .._platform import commands
from .._twistd.names import isFile, launcher, splitName
from .._wire.codec import JSON
from .._wire.messages import present
from .commands import Job
from .target import TOKEN_VARIABLE, spawnTwistd, toolsetFlags
from .terminal import UsageError


async def config(job: Job) -> int:
    job.expectNoMore()
    target, name = job.target, "server"
    bridge = [*launcher("twisted-mcp", "twisted_mcp._command.main", "main"), "bridge"]
    isRemote = target.address is not None and isURL(target.address)
    if job.given.bridge and not isRemote:
        raise UsageError("--bridge is for an http:// or https:// URL")
    # A host's own entry for a URL has no place for a proxy.
    if target.address is not None and isRemote and (job.given.bridge or target.proxy):
        flags = [f"--header={name}:{value}" for name, value in target.headers.items()]
        flags += [f"--proxy={target.proxy}"] * bool(target.proxy)
        flags += [f"--revision={job.given.revision}"] * bool(job.given.revision)
        env = present(**{TOKEN_VARIABLE: job.given.token})
        entry = _entry([*bridge, *flags, target.address], env)
    elif target.address is not None and isRemote:
        # Not the token from the environment: what is printed gets pasted and committed.
        token = {"Authorization": f"Bearer {job.given.token}"} if job.given.token else {}
        headers = {key: value.strip() for key, value in target.headers.items()} | token
        entry = present(type="http", url=target.address, headers=headers or None)
    elif target.address is not None:
        entry = _entry([*bridge, _absoluteEndpoint(target.address)], {})
    else:
        entry, name = await _tried(job)
    key = job.given.name or re.sub(r"[^A-Za-z0-9_-]+", "-", name)
    job.terminal.sayJSON({"mcpServers": {key: entry}})
    return 0


async def _tried(job: Job) -> tuple[JSON, str]:
    """The entry and the server's name, from starting it as a host would."""
    target, env = job.target, _pythonPath() | job.target.env
    timeout = job.given.timeout or 60
    options: JSON = {"cwd": "/", "stderr": job.serverWrote, "reactor": job.reactor}
    try:
        if target.toolsets:
            flags = toolsetFlags([_absoluteToolset(each.strip()) for each in target.toolsets])
            arguments = ["--rundir", os.getcwd(), "mcp", *flags]
            client, command = await spawnTwistd(arguments, env, timeout=timeout, **options)
        else:
            command = _absoluteCommand(target.command)
            client = await spawn(command, env=env, timeout=timeout, **options)
    except Disconnected as error:
        advice = (
            "It was started as by a host, in another folder and with a bare environment; "
            "--env NAME=VALUE gives it a variable."
        )
        raise Disconnected(f"{error}\n{advice}", error.status) from None
    await client.close()
    name = str(client.info.get("name") or "server")
    if name == "twisted_mcp" and job.target.toolsets:
        # A toolset with no name of its own goes by that of its module.
        source = splitName(job.target.toolsets[0].strip())[0]
        name = Path(source).stem if isFile(source) else source.rpartition(".")[2]
    return _entry(command, env), name


def _entry(command: list[str], env: dict[str, str]) -> JSON:
    return present(command=command[0], args=command[1:], env=env or None)


def _absoluteCommand(command: list[str]) -> list[str]:
    program, *arguments = command
    found = commands.find(program, os.environ)
    if found is None:
        raise UsageError(f"there is no program {program!r}; check its path, and PATH")
    # Symbolic links are not resolved, or a virtual environment's Python would lose its packages.
    return commands.forHost([os.path.abspath(found), *map(_absoluteIfPath, arguments)])


def _absoluteIfPath(word: str) -> str:
    # A bare word that happens to name a folder, as after `python -m`, is not a path.
    isSpelt = "/" in word or os.sep in word or word == "."
    isPath = os.path.isfile(word) or (isSpelt and os.path.isdir(word))
    return os.path.abspath(word) if isPath else word


def _absoluteToolset(specification: str) -> str:
    source, name = splitName(specification)
    if isFile(source):
        source = os.path.abspath(os.path.expanduser(source))
    return f"{source}:{name}" if name else source


def _absoluteEndpoint(description: str) -> str:
    kind, _, rest = description.partition(":")
    if kind.lower() != "unix":
        return description
    path = os.path.expanduser(rest.removeprefix("path="))
    folder = "" if os.path.isabs(path) else re.sub(r"[\\:=]", r"\\\g<0>", os.getcwd())
    return f"unix:{os.path.join(folder, path)}"


def _pythonPath() -> dict[str, str]:
    if not os.environ.get("PYTHONPATH"):
        return {}
    folders = os.environ["PYTHONPATH"].split(os.pathsep)
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, folders))}
