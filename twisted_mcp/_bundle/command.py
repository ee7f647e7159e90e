"""The subcommand: from a toolset's name to a file."""

import json
import os
import re
import subprocess
import sys
import unicodedata
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping, Sequence
from contextlib import redirect_stdout
from hashlib import sha256
from importlib import import_module
from importlib.metadata import distribution, packages_distributions
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NoReturn
from zipfile import ZipFile

import attrs

from .._app.server import Server, assemblerOf
from .._client.errors import printable
from .._platform.standard import printUnicode
from .._toolset.packages import LIBRARY_PACKAGE, Package, nameIn, packageOf, readProject
from .._twistd.loading import LoadError, announced, loadServer
from .._twistd.names import isFile, splitName
from .._twistd.neighbours import importFile
from .._wire.revisions import NO_VERSION
from . import Refusal, note
from .archive import SERVER_FOLDER, Files, isBundle, layOut, zipped
from .descriptions import manifest, serverJSON
from .project import Project, projectOf, undeclared
from .requirements import withDeclared, withoutLocalHeader
from .screening import screen, screenWritten
from .sources import Sources

_SCRIPT = "twisted_mcp.serve:"
_MAX_NAMED = 20
_LOAD = """
import pathlib, sys
from twisted_mcp._twistd.loading import LoadError, loadServer
for absent in sys.argv[2:]:
    sys.modules.setdefault(absent, None)
try:
    loadServer(sys.argv[1:2], pathlib.Path.cwd())
except LoadError as error:
    sys.exit(str(error))
"""


def bundle(arguments: Sequence[str]) -> NoReturn:
    given = _parse(arguments)
    printUnicode()
    try:
        # The toolset may print as it loads.
        with redirect_stdout(sys.stderr):
            result = _make(given)
    except (Refusal, LoadError, OSError) as error:
        note(f"twisted-mcp: {error}")
        sys.exit(2)
    print(printable(result))
    sys.exit(0)


def _parse(arguments: Sequence[str]) -> Namespace:
    about = "Pack a toolset as an MCP Bundle, which desktop hosts install."
    parser = ArgumentParser("twisted-mcp bundle", description=about, allow_abbrev=False)
    add = parser.add_argument
    about = "a module or .py file (default: the one that the script in pyproject.toml serves)"
    add("--toolset", action="append", metavar="MODULE", help=about)
    about = "a further file or folder; a file goes in even if it looks private; repeatable"
    add("--include", action="append", default=[], metavar="PATH", help=about)
    add("--output", metavar="FILE", help="where to write it (default: NAME-VERSION.mcpb)")
    about = "print the registry's server.json, for a name such as io.github.YOU/shop"
    add("--server-json", type=str.strip, metavar="NAME", help=about)
    about = "with --server-json, where the bundle will be; without it, PyPI's package is listed"
    add("--url", type=str.strip, help=about)
    given = parser.parse_args(arguments)
    if given.url is not None and given.server_json is None:
        parser.error("--url is for --server-json")
    if len(given.toolset or ()) > 1:
        parser.error("a bundle has one --toolset; mount the others in it")
    return given


def _make(given: Namespace) -> str:
    """Write the bundle, and give what is to be printed."""
    source, attribute = splitName(given.toolset[0].strip() if given.toolset else _scriptsModule())
    suffix = f":{attribute}" if attribute else ""
    server, module = _load(source, suffix)
    catalog = assemblerOf(server).catalog
    package = packageOf(str(module.__file__))
    sources = _sourcesOf(source, module, package)
    project = _projectFor(server, module, package, sources)

    included = [Path(os.path.abspath(os.path.expanduser(each))) for each in given.include]
    included = [each.parent.resolve() / each.name for each in included]
    for each in included:
        if not each.exists():
            raise Refusal(f"there is no {each} to include; check its path")
        sources.add(each)
    declared = catalog.userSettings()
    secrets = {name: each.text() for name, each in declared.items() if each.isSecret}
    taken, left = screen(sources.root, sources.files, included, secrets)
    taken = {name: withoutLocalHeader(name, content) for name, content in taken.items()}
    note(*(f"Packed {name}" for name in taken))
    note(*(f"Left out {name}: {reason}" for name, reason in left.items()))
    note(*(f"Left out {name}, which the code mentions" for name in sources.mentioned()))
    if others := sources.unmentioned():
        more = f" and {len(others) - _MAX_NAMED} more" if others[_MAX_NAMED:] else ""
        note(f"Left out {', '.join(others[:_MAX_NAMED])}{more}; --include any that the code needs")
    own = {name.partition("/")[0].removesuffix(".py") for name in taken} | sys.stdlib_module_names
    absent = {module: owner for module, owner in undeclared(project).items() if module not in own}
    for owner in sorted({absent[it] for it in sources.foreignModules() if it in absent}):
        note(f"Left out {owner}, which the code imports but is no dependency")

    if isFile(source):
        source = Path(str(module.__file__)).relative_to(sources.root).as_posix()
    toolset = source + suffix
    flags = ["--toolset", toolset, *(["--reactor=asyncio"] if catalog.needsAsyncio() else [])]
    files = layOut(project, taken, flags)
    programs = {f"{SERVER_FOLDER}/{it}" for it in taken if _isProgram(sources.root / it, taken[it])}
    _checkLoads(files, programs, toolset, absent)
    settings = {name: each.describe() for name, each in declared.items()}
    tools = [each.definition for each in catalog.entries["tools"].values() if each.listed]
    described = json.dumps(manifest(project, settings, tools), indent=2)
    files = {**files, "manifest.json": described.encode()}
    screened = {f"{SERVER_FOLDER}/{name}" for name in taken}
    screenWritten({it: files[it] for it in files if it not in screened}, sources.files, secrets)
    content = zipped(files, programs)
    output = Path(os.path.expanduser(given.output or f"{project.name}-{project.version}.mcpb"))
    if output.is_file() and output.stat().st_size and not isBundle(output):
        raise Refusal(f"{output} exists, and is not a bundle; name another file with --output")
    result = str(output)
    if given.server_json is not None:
        listing = serverJSON(given.server_json, project, settings, given.url, content)
        result = json.dumps(listing, indent=2)
        note(f"Writing {output}")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content)
    return result


def _isProgram(path: Path, content: bytes) -> bool:
    # Windows keeps no such bit.
    return content.startswith(b"#!") if os.name == "nt" else bool(path.stat().st_mode & 0o100)


def _scriptsModule() -> str:
    document: Any = _projectIn(Path())
    scripts = document.get("project", {}).get("scripts", {}).values()
    targets = ["".join(each.split()) for each in scripts]
    modules = {each.removeprefix(_SCRIPT) for each in targets if each.startswith(_SCRIPT)}
    if len(modules) != 1:
        raise Refusal(
            "name what to pack, as in --toolset pkg.mod; or run this beside a pyproject.toml "
            f'that has one script such as "{_SCRIPT}pkg.mod"'
        )
    return str(modules.pop())


def _projectIn(folder: Path) -> dict[str, object]:
    file = folder / "pyproject.toml"
    try:
        return readProject(file) if file.exists() else {}
    except ValueError as error:
        raise Refusal(f"{file} is not TOML in UTF-8: {error}") from None


def _load(source: str, suffix: str) -> tuple[Server, ModuleType]:
    top, here = source.partition(".")[0], Path.cwd()
    for folder in (here, here / "src") if _projectIn(here) and not isFile(source) else ():
        if (folder / f"{top}.py").is_file() or any((folder / top).rglob("*.py")):
            # An installed copy of the project may be out of date.
            sys.path.insert(0, str(folder))
    server = loadServer([source + suffix], here)
    if isFile(source):
        return server, importFile(Path(source).expanduser().resolve())
    return server, import_module(source)


def _sourcesOf(source: str, module: ModuleType, package: Package | None) -> Sources:
    file = Path(str(module.__file__))
    # The neighbours of an installed package are other packages.
    isInstalled = package is not None and package.source.is_dir()
    if isFile(source):
        top = _packageAround(file, package)
        sources = Sources(top.parent, followsImports=not isInstalled)
        sources.add(top)
        return sources
    root = file.parents[source.count(".") + (file.stem == "__init__")].resolve()
    sources = Sources(root, followsImports=not isInstalled)
    if not source.startswith("twisted_mcp."):
        sources.addModule(source.partition(".")[0])
    return sources


def _packageAround(file: Path, package: Package | None) -> Path:
    """The folder of the outermost package that a file is in, or else the file."""
    top = file
    while (top.parent / "__init__.py").is_file() and top.parent.name.isidentifier():
        # A stray `__init__.py` does not make a package of a project, or of where its author works.
        isHere = package is None and Path.cwd().is_relative_to(top.parent)
        if isHere or (top.parent / "pyproject.toml").exists():
            break
        top = top.parent
    return top


def _projectFor(
    server: Server, module: ModuleType, package: Package | None, sources: Sources
) -> Project:
    name, release = announced(server)
    file = Path(str(module.__file__))
    if package is not None and not package.isLibrary:
        project = projectOf(package)
        if package.source.is_file():
            project = withDeclared(project, file, package.source.parent)
    else:
        # A server passes over one that it cannot read, but its dependencies would be missed here.
        for folder in (sources.root, sources.root.parent):
            _projectIn(folder)
        if name == "twisted_mcp":
            name = file.parent.name if file.stem == "__init__" else file.stem
            release = server.version or NO_VERSION
        plain = _packageName(name)
        project = Project(name=plain, version=release, title="" if plain == name else name)
        if sources.files:
            project = withDeclared(project, file, _folderOf(sources.root))
        project = project.adding(_inferred(sources, project))
    summary = (module.__doc__ or "").strip().partition("\n\n")[0]
    description = " ".join((project.description or summary or f"The MCP server {name}.").split())
    return attrs.evolve(project, description=description)


def _folderOf(root: Path) -> Path:
    """Where the requirements are of code in `root`: the nearest, up to the working folder."""
    own = root.parent if root.name == "src" else root
    within = [each for each in (own, *own.parents) if each.is_relative_to(Path.cwd().resolve())]
    return next((each for each in within if (each / "requirements.txt").is_file()), own)


def _packageName(name: str) -> str:
    """It must be ASCII, and hosts take two bundles of one name for the same."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    words = re.findall(r"[A-Za-z0-9]+", letters) or ["server"]
    if any(each.isalnum() and not each.isascii() for each in letters):
        words.append(sha256(letters.encode()).hexdigest()[:8])
    return "-".join(words)


def _inferred(sources: Sources, project: Project) -> list[str]:
    """With no pyproject.toml: what is installed here of what is imported and is not declared."""
    used = [it for it in ("auth", "openapi", "skills") if f"twisted_mcp.{it}" in sources.imports]
    foreign = sources.foreignModules()
    owners = packages_distributions() if foreign else {}
    installed = [distribution(each) for name in foreign for each in owners.get(name, ())]
    declared = set(map(nameIn, project.requirements))
    installed = [each for each in installed if nameIn(each.name) not in declared]
    for each in installed:
        if each.read_text("direct_url.json"):
            raise Refusal(
                f"the code imports {each.name}, which did not come from an index; say where it "
                "comes from, among the dependencies of a pyproject.toml"
            )
    # A bound of ours could contradict what the author's own choices need.
    isFree = declared <= {LIBRARY_PACKAGE} and not project.bounds
    found = sorted({f"{it.name}>={it.version}" if isFree else it.name for it in installed})
    note(*(f"Depends on {each}, since the code imports it" for each in found))
    return [f"{LIBRARY_PACKAGE}[{','.join([*used, 'tls'])}]", *found]


def _checkLoads(
    files: Files, programs: Collection[str], toolset: str, absent: Mapping[str, str]
) -> None:
    """Load the toolset as its user will: from the packed files, with no `absent` module."""
    with TemporaryDirectory() as scratch:
        ZipFile(BytesIO(zipped(files))).extractall(scratch)
        for each in programs:
            Path(scratch, each).chmod(0o755)
        folder = Path(scratch, SERVER_FOLDER)
        # A module must be found there before the copy that is installed here.
        path = [] if isFile(splitName(toolset)[0]) and "/" not in toolset else [str(folder)]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(path)}
        command = [sys.executable, "-P", "-c", _LOAD, toolset, *absent]
        ran = subprocess.run(command, cwd=folder, env=env, input=b"", capture_output=True)
    if ran.returncode:
        said = ran.stderr.decode(errors="replace")
        for module, package in absent.items():
            if re.search(rf"ModuleNotFoundError: (import of |No module named '){module}\b", said):
                raise Refusal(
                    f"the toolset needs {package}, which its users would not get; add that to the "
                    "dependencies in the script's header, if it has one, or else in pyproject.toml"
                )
        raise Refusal(
            f"{said}\nthe toolset does not load from the packed files and its dependencies; add a "
            "missing package or extra to those in pyproject.toml, and a missing file with --include"
        )
