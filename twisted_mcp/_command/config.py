"""`config`: the JSON for a host's settings, which depends on no folder and no environment."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from .._client.connecting import isURL, spawn
from .._client.errors import Disconnected
from .._fetch.cleartext import credentialsIn
from .._platform import commands
from .._toolset.usersettings import pathIn
from .._twistd.names import DESCRIBE_VARIABLE, isFile, splitName, twistedMCP
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import present
from .commands import Job
from .flags import BRIDGE_VARIABLE
from .lasting import lasting
from .target import TOKEN_VARIABLE, serveCommand, spawnServe
from .terminal import UsageError


async def config(job: Job) -> int:
    job.expectNoMore()
    target, name = job.target, "server"
    isRemote = target.address is not None and isURL(target.address)
    if job.given.bridge and not isRemote:
        raise UsageError("--bridge is for an http:// or https:// URL")
    if target.address is not None and isRemote:
        entry = _remoteEntry(job, target.address)
    elif target.address is not None:
        entry = _bridgeEntry([_absoluteEndpoint(target.address)], {})
    else:
        entry, name = await _tried(job)
    key = job.given.name or re.sub(r"[^A-Za-z0-9_-]+", "-", name)
    job.terminal.sayJSON({"mcpServers": {key: entry}})
    return 0


def _remoteEntry(job: Job, url: str) -> JSON:
    # Imported late, as they bring in the web client.
    from .._fetch.origin import checkedRequest
    from .._fetch.routes import Route

    # Not the token from the environment: what is printed gets pasted and committed.
    target, token = job.target, job.given.token
    route = Route(proxy=target.proxy, allowUnencrypted=target.allowUnencrypted)
    checkedRequest(url, bool(token), target.headers, route)
    # A host's own entry for a URL has no place for a proxy.
    if not (job.given.bridge or target.proxy):
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        headers = {key: value.strip() for key, value in target.headers.items()} | bearer
        return present(type="http", url=url, headers=headers or None)
    # For each argument, whether it holds a secret.
    arguments = {
        f"--header={name}:{value}": bool(credentialsIn("", {name: value}))
        for name, value in target.headers.items()
    }
    if target.proxy:
        arguments[f"--proxy={target.proxy}"] = "@" in target.proxy
    if target.allowUnencrypted:
        arguments["--allow-unencrypted"] = False
    if job.given.revision:
        arguments[f"--revision={job.given.revision}"] = False
    arguments[url] = bool(credentialsIn(url, {}))
    shown = [each for each, isSecret in arguments.items() if not isSecret]
    hidden = shlex.join(each for each, isSecret in arguments.items() if isSecret)
    env = present(**{TOKEN_VARIABLE: token, BRIDGE_VARIABLE: hidden or None})
    return _bridgeEntry(shown, env)


def _bridgeEntry(arguments: list[str], env: dict[str, str]) -> JSON:
    return _entry(*lasting([*twistedMCP(), "bridge", *arguments], env))


async def _tried(job: Job) -> tuple[JSON, str]:
    """The entry and the server's name, from starting it as a host would."""
    target, env = job.target, _pythonPath() | job.target.env
    if target.toolsets:
        toolsets = [_absoluteToolset(each.strip()) for each in target.toolsets]
        command = serveCommand(toolsets, "--rundir", os.getcwd())
    else:
        command = _absoluteCommand(target.command)
    program = command[0]
    command, env = lasting(command, env)
    isFetchedAnew = command[0] != program
    stderr = _Stderr(job)
    options: JSON = {"cwd": "/", "stderr": stderr, "reactor": job.reactor}
    options["timeout"] = job.given.timeout or 60
    options["env"] = env | {DESCRIBE_VARIABLE: "1"}
    try:
        if target.toolsets:
            client, command = await spawnServe(command, **options)
        else:
            client = await spawn(command, **options)
    except (Disconnected, ProtocolError) as error:
        # The user has yet to fill these in, so it could not start.
        if not _blanks(stderr.settings, env):
            raise _withAdvice(error, isFetchedAnew) from None
        name = stderr.name
    else:
        await client.close()
        name = str(client.info.get("name") or "server")
    if name == "twisted_mcp" and target.toolsets:
        # A toolset with no name of its own goes by that of its module.
        source = splitName(target.toolsets[0].strip())[0]
        name = Path(source).stem if isFile(source) else source.rpartition(".")[2]
    return _entry(command, _withSettings(job, stderr.settings, env)), name


class _Stderr:
    """Passes on what a server writes there, but for the line in which ours describes itself."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._unfinished = ""
        self.name = "server"
        self.settings: dict[str, JSON] = {}

    def __call__(self, text: str) -> None:
        for line in (self._unfinished + text).splitlines(keepends=True):
            self._unfinished = ""
            if not DESCRIBE_VARIABLE.startswith(line[: len(DESCRIBE_VARIABLE)]):
                self._job.serverWrote(line)
            elif not line.endswith("\n"):
                self._unfinished = line
            else:
                # Another server may be printing its environment.
                with suppress(ValueError):
                    about = json.loads(line.removeprefix(DESCRIBE_VARIABLE))
                    self.name, self.settings = about["name"], about["settings"]


def _withAdvice(error: Exception, isFetchedAnew: bool) -> Exception:
    advice = (
        "It was started as by a host, in another folder and with a bare environment; "
        "--env NAME=VALUE gives it a variable."
    )
    if isFetchedAnew:
        advice += (
            " The entry has uv fetch the packages anew, and a flag such as --find-links or --index "
            "leaves no record; if you gave one, set UV_FIND_LINKS or UV_INDEX too."
        )
    if isinstance(error, Disconnected):
        return Disconnected(f"{error}\n{advice}", error.status)
    return error


def _blanks(settings: dict[str, JSON], env: dict[str, str]) -> list[str]:
    return [name for name, each in settings.items() if each["required"] and not env.get(name)]


def _withSettings(job: Job, settings: dict[str, JSON], env: dict[str, str]) -> dict[str, str]:
    """With a blank for each that is required. None is taken from our own environment."""
    env = dict(env)
    for name, each in settings.items():
        if not env.get(name):
            verb = "Fill in" if each["required"] else "You may add"
            default = f" (default: {each['default']})" if "default" in each else ""
            job.terminal.note(f'{verb} {name} under "env": {each["description"]}{default}')
        elif each["type"] in ("file", "directory"):
            # What cannot be filled in here is left to the server, which has the host's variables.
            with suppress(KeyError):
                env[name] = os.path.abspath(pathIn(env[name]))
    return env | dict.fromkeys(_blanks(settings, env), "")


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
