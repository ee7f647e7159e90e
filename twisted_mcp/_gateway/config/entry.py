"""One entry of the file."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import attrs

from ..._client.connecting import isURL
from ..._fetch.cleartext import namesSecret, requireEncrypted
from ..._toolset.toolset import Toolset
from ..._wire.codec import JSON, quoted
from ..._wire.messages import present
from ..connections.source import CONNECT_SECONDS, isAddress
from ..filters.byname import NameFilter
from ..filters.byuri import URIFilter
from ..filters.names import folded
from ..upstream import Upstream
from . import values
from .document import variablesIn
from .keys import ENTRY_KEYS, EXCLUDING
from .unknown import checkedDenyList, checkInEntry, isOff
from .variables import Variables, checkedValue
from .versions import noted

# The most that hosts which count seconds allow. A larger number was likely meant as milliseconds.
_LIKELY_SECONDS = 3600
# To write one of these out changes nothing, and must cost nobody a child.
_DEFAULTS: JSON = {"shared": False, "startTimeout": CONNECT_SECONDS}
# These choose a web API's operations. In other entries, hosts keep labels of their own in "tags".
_CHOOSING = {"tags": "tags", "tag": "tags", "methods": "methods", "method": "methods"}


@attrs.frozen
class Common:
    """What all the entries of a file are given."""

    # For a command: where a relative path starts, where it runs, and what is added to its `env`.
    folder: Path
    cwd: Path | None
    env: JSON
    # For a URL.
    proxy: str | None
    allowUnencrypted: bool


@attrs.frozen
class Listed:
    """An entry that is to be served. Two are equal if they would be served alike."""

    key: str
    prefix: str
    target: str | list[str] = attrs.field(repr=False)
    # The keywords of `Upstream`, or of `OpenAPI`.
    options: JSON = attrs.field(repr=False, eq=lambda given: _DEFAULTS | given)
    # Those of `Shaped`, if it needs one.
    shape: JSON = attrs.field(repr=False)

    def upstream(self) -> Upstream:
        options = dict(self.options)
        if "oauth" in options:
            from ..credentials.client import oauthFrom

            # Only now, since two of those are never equal.
            options["oauth"] = oauthFrom(options["oauth"])
        if "document" in options:
            from ..openapi.toolset import OpenAPI

            return OpenAPI(self.key, **options)
        return Upstream(self.key, self.target, **options)

    def shaped(self, upstream: Upstream, *, isRehearsal: bool = False) -> Toolset:
        if not self.shape:
            return upstream
        from ..._shaping.shaped import Shaped, rehearse

        shaped = Shaped(upstream, **self.shape)
        if isRehearsal:
            rehearse(shaped)
        return shaped


class ConfigEntry:
    """Reads each key when it is needed, so that an entry that is off may hold anything."""

    def __init__(self, key: str, given: Any, variables: Variables) -> None:
        if type(given) is not dict:
            raise ValueError("it must be an object")
        self._key = key
        self._members = [(name, value) for name, value in _members(given) if value is not None]
        self._fileVariables = variables
        # In order, and each once.
        self.warnings: dict[str, None] = {}

    @property
    def offBy(self) -> str | None:
        """The key that turns it off, if any does."""
        keys = [name for name, value in self._all("disabled") if values.flag(name, value)]
        keys += [name for name, value in self._all("enabled") if not values.flag(name, value)]
        keys += [name for name, value in self._all("type") if isOff(value)]
        return f"its {quoted(keys[0])}" if keys else None

    @property
    def foreignAs(self) -> str | None:
        """Why only its host can run it, if that is so."""
        kinds = [folded(str(value)) for _, value in self._all("type")]
        if "ws" in kinds or "websocket" in kinds:
            return "it is reached by a WebSocket"
        return "it runs inside its host" if "sdk" in kinds else None

    @property
    def prefix(self) -> str:
        prefix = self._text("prefix")
        if prefix is None:
            # Models' APIs refuse any other character in a tool's name, even a dot.
            prefix = re.sub(r"[^A-Za-z0-9_-]+", "_", self._key.strip())
        return prefix.strip().removesuffix("_")

    def nameFilter(self, kind: str) -> NameFilter:
        chosen = NameFilter(self._key, kind.removesuffix("s"))
        allowLists, exclusions = self._lists(kind)
        for names in allowLists:
            chosen = chosen.allowing(names)
        return chosen.excluding(exclusions)

    def listed(self, tools: NameFilter, common: Common) -> Listed:
        login, oauth = self._one("login", values.text), None
        document = self._text("openapi")
        for name, value in self._members:
            if document is not None and folded(name) in _CHOOSING:
                continue
            if login is not None and folded(name) == "oauth":
                from ..credentials.client import keywordsIn

                oauth = keywordsIn(value, self._variables.fill)
            elif folded(name) not in ENTRY_KEYS and (warning := checkInEntry(name, value)):
                self._warn(warning)
        options = present(
            tools=tools,
            prompts=self.nameFilter("prompts"),
            resources=URIFilter.fromLists(*self._lists("resources")),
            scopes=self._scopes(),
            shared=self._one("shared", values.flag),
            roots=self._one("roots", values.flag),
            revision=self._text("revision"),
            login=login and login.strip().lower(),
            oauth=oauth,
            **self._timeouts(),
        )
        command, url = self._one("command", values.command), self._text("url")
        target: str | list[str]
        if document is not None:
            if command is not None:
                raise ValueError('it has "openapi" and "command"; keep one')
            target, more = document.strip(), self._forAPI(document.strip(), url, common)
        elif url is not None and command is None:
            target, more = url.strip(), self._forURL(url.strip(), common)
        elif command is not None and url is None:
            target, more = self._words(command), self._forCommand(common)
        else:
            raise ValueError('it needs a "command" or a "url", and not both')
        return Listed(self._key, self.prefix, target, options | more, self._shape())

    def _shape(self) -> JSON:
        shape = {key: self._one(key, values.flag) for key in ("readOnly", "pinned")}
        shape["overrides"] = self._one("overrides", self._overrides)
        return {key: value for key, value in shape.items() if value}

    def _overrides(self, key: str, given: Any) -> JSON:
        """In the spelling that `Shaped` takes. It finds the other mistakes."""

        def filled(value: Any) -> Any:
            if type(value) is dict:
                return {name: filled(each) for name, each in value.items()}
            if type(value) is list:
                return list(map(filled, value))
            return self._variables.fill(value) if type(value) is str else value

        def override(members: JSON) -> JSON:
            names = [name for name in members if name != "_comment" and not name.startswith("//")]
            found = {folded(name): filled(members[name]) for name in names}
            if len(found) < len(names):
                raise ValueError(
                    f"{quoted(key)} has a tool with one key in two spellings; keep one"
                )
            if found.get("approve") is not None:
                found["approve"] = values.flag("approve", found["approve"])
            return found

        if type(given) is not dict:
            raise ValueError(f"{quoted(key)} must be an object, with a member for each tool")
        return {
            tool.strip(): override(each) if type(each) is dict else each
            for tool, each in given.items()
            if each is not None
        }

    def _lists(self, kind: str) -> tuple[list[list[str]], list[str]]:
        """The allow-lists of tools, prompts or resources, and all that the deny-lists have."""
        excluding, fillNames = f"exclude{kind.title()}", self._variables.fillNames
        allowLists, denyLists = self._all(kind), self._all(excluding)
        for name, value in self._all("toolFilter") if kind == "tools" else ():
            isAllowList, names = _modeAndList(name, value)
            (allowLists if isAllowList else denyLists).append((name, names))
        for name, value in allowLists + denyLists:
            if type(value) is dict:
                # To say only "must be a list" could turn {"delete": false} into an allow-list.
                raise ValueError(
                    f"{quoted(name)} is not read as an object; list the {kind} to leave out in "
                    f'"{excluding}", or the only ones to offer in "{kind}"'
                )
        denied = [checkedDenyList(name, fillNames(name, value)) for name, value in denyLists]
        return [fillNames(*each) for each in allowLists], [it for each in denied for it in each]

    def _timeouts(self) -> JSON:
        least = self._fileVariables.host.millisecondsFrom

        def seconds(name: str, value: Any) -> Any:
            number, key = values.number(name, value), folded(name)
            if key.endswith("ms") or (key == "timeout" and number >= least):
                return number / 1000
            if key == "timeout" and number > _LIKELY_SECONDS:
                self._warn(
                    f'its "timeout" is taken as {number:g} seconds; '
                    'write "timeoutMs" if it is in milliseconds, or else "tool_timeout_sec"'
                )
            return number

        call, start = self._one("timeout", seconds), self._one("startTimeout", seconds)
        # The hosts that count only milliseconds have the one limit for starting too.
        if start is None and least == 0 and call is not None and call > CONNECT_SECONDS:
            start = call
        return {"timeout": call, "startTimeout": start}

    def _forAPI(self, place: str, url: str | None, common: Common) -> JSON:
        from ..openapi.catalog import serverOf
        from ..openapi.document import Document
        from ..openapi.keys import looksLikeKey

        options: JSON = {"document": place, "url": url}
        if not isURL(place):
            options["document"] = Document.read(noted(common.folder / os.path.expanduser(place)))
            url = url or serverOf(options["document"], "")
        for name, value in self._members:
            if (key := _CHOOSING.get(folded(name))) is not None:
                if key in options:
                    raise ValueError(f'it has "{key}" in two spellings; keep one')
                # A tag may have a space in it.
                isOne = key == "tags" and type(value) is str
                options[key] = self._variables.fillNames(name, value.split(",") if isOne else value)
        host, secrets = urlsplit(url or place).netloc, map(str.strip, self._secrets().values())
        options["secrets"] = [each for each in secrets if looksLikeKey(each) and each not in host]
        return options | self._forURL((url or place).strip(), common)

    def _forURL(self, url: str, common: Common) -> JSON:
        if not isAddress(url):
            raise ValueError('its "url" must begin with http:// or https://')
        variables, given = self._variables, self._one("headers", values.table) or {}
        headers = {name: variables.fillHeader(value) for name, value in given.items()}
        for header, name in (self._one("envHeaders", values.table) or {}).items():
            if value := self._passed(name):
                headers[header] = value
        if (name := self._one("tokenVariable", values.text)) is not None:
            if not (token := variables.outer.get(name.strip(), "").strip()):
                raise ValueError(f"the variable {quoted(name)} has no token; set it")
            headers = {key: it for key, it in headers.items() if key.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {checkedValue(name, token)}"
        isAllowed = self._one("allowUnencrypted", values.flag)
        isAllowed = common.allowUnencrypted if isAllowed is None else isAllowed
        isHTTP, parts = url.lower().startswith("http"), urlsplit(url)
        sent = [parts.path, parts.query, *headers.values()] if isHTTP else []
        for name, secret in self._secrets().items():
            if any(secret.strip() in each for each in sent):
                requireEncrypted(f"the value of {name}", parts.scheme, parts.hostname, isAllowed)
        proxy = common.proxy if isHTTP else None
        return present(headers=headers or None, proxy=proxy, allowUnencrypted=isAllowed)

    def _secrets(self) -> dict[str, str]:
        """Only here is it known which text came from a variable such as API_TOKEN."""
        secrets: dict[str, str] = {}
        headers = self._one("headers", values.table) or {}
        for written in [self._one("url", values.text) or "", *headers.values()]:
            secrets |= self._variables.secretsIn(written)
        for name in (self._one("envHeaders", values.table) or {}).values():
            if namesSecret(name) and (value := self._passed(name)):
                secrets[name] = value
        return secrets

    def _words(self, command: str | list[str]) -> str | list[str]:
        written, *leading = [command] if isinstance(command, str) else command
        if not (program := os.path.expanduser(self._variables.fill(written).strip())):
            raise ValueError('its "command" is empty')
        arguments = leading + (self._one("args", values.texts) or [])
        # Some hosts take a whole command line there.
        if isinstance(command, str) and " " in program and not arguments:
            return program
        return [program, *self._variables.fillArguments(program, arguments)]

    def _forCommand(self, common: Common) -> JSON:
        variables, cwd = self._variables, common.cwd
        if folder := variables.fillFolder(self._one("cwd", values.text) or ""):
            # A caller's folder will be a whole path.
            isWhole = folder.startswith("${caller.folder}")
            cwd = Path(folder) if isWhole else common.folder / os.path.expanduser(folder)
        env = {}
        if path := self._text("envFile"):
            file = common.folder / os.path.expanduser(path.strip())
            env = {name: checkedValue(str(file), it) for name, it in variablesIn(file).items()}
        for name in self._one("envVars", values.variableNames) or []:
            if (value := self._passed(name)) is not None:
                env[name] = value
        return present(cwd=cwd, env=env | variables.env() | common.env)

    def _passed(self, name: str) -> str | None:
        """The value of a variable of the gateway's that is passed on if it is set."""
        if (value := self._fileVariables.outer.get(name.strip())) is None:
            self._warn(f"the variable {quoted(name)} is not set, so it is not passed on")
        return value and checkedValue(name, value)

    def _scopes(self) -> list[str]:
        scopes = []
        for name, value in self._all("scopes"):
            for written in value.split() if type(value) is str else values.texts(name, value):
                if not (filled := self._variables.fill(written).split()):
                    raise ValueError(f"the scope {quoted(written)} is empty, so it guards nothing")
                scopes += filled
        return scopes

    def _warn(self, warning: str) -> None:
        self.warnings[warning] = None

    @property
    def _variables(self) -> Variables:
        own = self._one("env", values.table) or {}
        return attrs.evolve(self._fileVariables, own=own, warn=self._warn)

    def _text(self, key: str) -> str | None:
        text = self._one(key, values.text)
        return None if text is None else self._variables.fill(text)

    def _one(self, key: str, read: Callable[[str, Any], Any]) -> Any:
        if not (found := self._all(key)):
            return None
        (first, value), *others = [(name, read(name, value)) for name, value in found]
        for name, other in others:
            if other != value:
                raise ValueError(f"{quoted(first)} and {quoted(name)} disagree; keep one")
        return value

    def _all(self, key: str) -> list[tuple[str, Any]]:
        """Each member that is a spelling of `key`."""
        return [each for each in self._members if ENTRY_KEYS.get(folded(each[0])) == key]


def _members(entry: JSON) -> Iterator[tuple[str, Any]]:
    for name, value in entry.items():
        # There mcp-proxy keeps its filter.
        if folded(name) == "options" and type(value) is dict:
            yield from value.items()
        else:
            yield name, value


def _modeAndList(key: str, value: Any) -> tuple[bool, Any]:
    """Whether mcp-proxy's form of a filter is an allow-list, and its names."""
    if type(value) is dict and value.keys() == {"mode", "list"}:
        mode = folded(values.text("mode", value["mode"]))
        if mode == "allow" or mode in EXCLUDING:
            return mode == "allow", value["list"]
    raise ValueError(f'{quoted(key)} must have just a "list", and a "mode" of "allow" or "block"')
