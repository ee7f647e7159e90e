"""What a package says of itself, in its pyproject.toml or as installed."""

import re
import sys
from email.utils import parseaddr
from importlib.metadata import Distribution, distributions, packages_distributions
from pathlib import Path
from typing import Any

import attrs

from .._fetch.cleartext import credentialsIn
from .._toolset.packages import LIBRARY_PACKAGE, Package, nameIn, normalName, readProject
from . import Refusal

_LICENCES = ("LICEN[CS]E*", "COPYING*", "NOTICE*")
_EXTRA = re.compile(r"""\bextra *== *["']([^"']+)""")
_PUBLIC_URL = re.compile(r"(\w+\+)?(ssh://([^/@:]+@)?|(https?|git)://)[^/@]+/")
_CEILING = re.compile(r"(<=?|===?|~=) *(\d+(?:\.\d+)*)(\.\*)?")


@attrs.frozen(kw_only=True)
class Project:
    """As much of a package's metadata as a bundle needs."""

    name: str
    version: str
    # For people, if `name` could not hold it.
    title: str = ""
    description: str = ""
    author: str = ""
    license: str = ""
    licenseFiles: list[Path] = attrs.Factory(list)
    # As in a wheel, where those of an extra have a marker that names it.
    requirements: list[str] = attrs.Factory(list)
    # What uv calls constraints and overrides. Neither has anything installed.
    bounds: list[str] = attrs.Factory(list)
    overrides: list[str] = attrs.Factory(list)
    scripts: dict[str, str] = attrs.Factory(dict)

    def metadata(self) -> bytes:
        """The file of that name in a `.dist-info`."""
        extras = set(_EXTRA.findall(" ".join(self.requirements)))
        lines = [
            *("Metadata-Version: 2.1", f"Name: {self.name}", f"Version: {self.version}"),
            *(f"Provides-Extra: {each}" for each in sorted(extras)),
            *(f"Requires-Dist: {each}" for each in self.requirements),
        ]
        return "".join(f"{each}\n" for each in lines).encode()

    def dependencies(self) -> list[str]:
        """What must be installed beside it."""
        return portable([it for it in self.requirements if not re.search(r";.*\bextra\b", it)])

    def ofExtras(self, extras: str) -> list[str]:
        """What is needed for extras such as `[a, b]`, without the marker that names them."""
        wanted = set(map(normalName, re.findall(r"[\w.-]+", extras)))
        return [
            re.sub(r"""\s*(;|\band)\s*extra *== *["'][^"']+["']""", "", each)
            for each in self.requirements
            if wanted.intersection(map(normalName, _EXTRA.findall(each)))
        ]

    def adding(self, requirements: list[str]) -> "Project":
        return attrs.evolve(self, requirements=[*self.requirements, *requirements])


def extrasIn(requirement: str) -> str:
    """With their brackets."""
    return "".join(re.findall(r"^[\w. -]+(\[.*?\])", requirement))


def portable(requirements: list[str]) -> list[str]:
    """Refuses what another machine could not fetch, and what others must not read."""
    needed = list(requirements)
    for index, each in enumerate(needed):
        url = each.partition("@")[2].strip()
        if nameIn(each) == LIBRARY_PACKAGE:
            # The bundle has its own copy, so only the extras matter.
            needed[index] = LIBRARY_PACKAGE + extrasIn(each)
        elif url and not _PUBLIC_URL.match(url):
            raise Refusal(
                f"the dependency {nameIn(each)} is a file on this machine, or its URL has a "
                "password; depend on a release, or on a URL that others can fetch"
            )
        elif url and (places := credentialsIn(url.split()[0], {})):
            raise Refusal(
                f"in the dependency {nameIn(each)}, {' and '.join(places)} would give a secret to "
                "every user; depend on a release, or on a URL that needs none"
            )
    return needed


def checkBounds(project: Project, library: Project) -> None:
    """Refuses to hold a package below the release that `library` needs."""
    asked = [*project.dependencies(), *portable([*project.bounds, *project.overrides])]
    extras = "".join(extrasIn(each) for each in asked if nameIn(each) == LIBRARY_PACKAGE)
    for need in (*library.dependencies(), *library.ofExtras(extras)):
        for least in re.findall(r">= *(\d+(?:\.\d+)*)", need.partition(";")[0]):
            for each in asked:
                versions, _, marker = each.partition(";")
                if nameIn(each) != nameIn(need) or _isForOlderPython(marker):
                    continue
                if _isBelow(versions, least):
                    raise Refusal(
                        f"the bundle could not start with {versions.strip()}, since "
                        f"{LIBRARY_PACKAGE} needs {need}; allow that where you declare or lock it"
                    )


def _isForOlderPython(marker: str) -> bool:
    limits = re.findall(r"python_\w*version([^a-z]+)", re.sub("[\"']", "", marker))
    return any(_isBelow(each, "{}.{}".format(*sys.version_info)) for each in limits)


def _isBelow(specifiers: str, least: str) -> bool:
    """Whether they allow only releases before `least`."""
    for operator, version, star in _CEILING.findall(specifiers.partition("@")[0]):
        limit, floor = ([int(it) for it in each.split(".")] for each in (version, least))
        limit = limit[:-1] if operator == "~=" else limit
        if star or operator == "~=":
            floor = floor[: len(limit)]
        limit, floor = limit + [0] * len(floor), floor + [0] * len(limit)
        if limit < floor or (operator == "<" and limit == floor):
            return True
    return False


def undeclared(project: Project) -> dict[str, str]:
    """The modules that are installed here, but not by its dependencies, each with its package."""
    seen: set[tuple[str, str]] = set()
    waiting = [LIBRARY_PACKAGE, *project.dependencies()]
    while waiting:
        requirement = waiting.pop()
        name = nameIn(requirement)
        installed = next(iter(distributions(name=name)), None)
        if installed is None:
            if ";" in requirement:
                continue
            # It may provide any of them.
            return {}
        extras = extrasIn(requirement)[1:-1].split(",")
        for key in {(name, normalName(each.strip())) for each in ("", *extras)} - seen:
            seen.add(key)
            for each in installed.requires or ():
                if key[1] in map(normalName, _EXTRA.findall(each) or [""]):
                    waiting.append(each)
    provided = {normalName(project.name), *(name for name, _ in seen)}
    return {
        module: owners[0]
        for module, owners in packages_distributions().items()
        if module.isidentifier() and provided.isdisjoint(map(normalName, filter(None, owners)))
    }


def projectOf(package: Package) -> Project:
    return _declared(package) if package.source.is_file() else _installed(package)


def _installed(package: Package) -> Project:
    installed = Distribution.at(package.source)
    fields: Any = installed.metadata
    return Project(
        name=package.name,
        version=package.version,
        description=fields.get("Summary", ""),
        author=fields.get("Author") or parseaddr(fields.get("Author-email", ""))[0],
        license=fields.get("License-Expression", ""),
        licenseFiles=_licencesIn(package.source / "licenses") or _licencesIn(package.source),
        requirements=installed.requires or [],
        scripts={each.name: each.value for each in installed.entry_points},
    )


def _declared(package: Package) -> Project:
    document: Any = readProject(package.source)
    table, licence = document["project"], document["project"].get("license")
    requirements = list(table.get("dependencies", ()))
    for extra, more in table.get("optional-dependencies", {}).items():
        for requirement, _, marker in (each.partition(";") for each in more):
            condition = f"({marker.strip()}) and " if marker else ""
            requirements.append(f'{requirement.strip()} ; {condition}extra == "{extra}"')
    dynamic = {"version", "dependencies"} & set(table.get("dynamic", ()))
    if dynamic and not package.isLibrary:
        built = next(iter(distributions(name=package.name)), None)
        if built is None:
            raise Refusal(
                f"{package.source} leaves its {' and '.join(sorted(dynamic))} to the build; "
                "install the project first, as with pip install -e ."
            )
        if "dependencies" in dynamic:
            requirements = built.requires or []
    project = Project(
        name=package.name,
        version=package.version,
        description=table.get("description", ""),
        author=", ".join(each["name"] for each in table.get("authors", ()) if "name" in each),
        license=licence if isinstance(licence, str) else "",
        licenseFiles=_licencesIn(package.source.parent),
        requirements=requirements,
        scripts=table.get("scripts", {}),
    )
    return declaring(project, table, document)


def declaring(project: Project, table: Any, document: Any) -> Project:
    """With the `requires-python` of `table`, and the bounds in `[tool.uv]` of its `document`."""
    wanted, uv = table.get("requires-python", ""), document.get("tool", {}).get("uv", {})
    for minor in re.findall(r"[>~=]= *3\.(\d+)", wanted):
        if sys.version_info.minor < int(minor):
            raise Refusal(f"a bundle runs on the Python that makes it; use one that is {wanted}")
    return attrs.evolve(
        project,
        bounds=[*project.bounds, *uv.get("constraint-dependencies", ())],
        overrides=[*project.overrides, *uv.get("override-dependencies", ())],
    )


def _licencesIn(folder: Path) -> list[Path]:
    return sorted(each for name in _LICENCES for each in folder.glob(name) if each.is_file())
