"""The files of a bundle, and the zip that holds them. The same input gives the same bytes."""

import csv
import json
import re
import sys
from base64 import urlsafe_b64encode
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from importlib.metadata import distributions
from io import BytesIO, StringIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import attrs

from .._toolset.packages import LIBRARY_PACKAGE, normalName, packageOf
from .._toolset.usersettings import BUNDLE_VARIABLE
from .._wire.revisions import LIBRARY_VERSION
from . import Refusal
from .project import Project, checkBounds, portable, projectOf

Files = Mapping[str, bytes]

SERVER_FOLDER = "server"
_FOLDER = Path(__file__).parents[1]
_MAIN = '''\
"""Serves the toolset in the folder beside this file."""

import os
import sys
from pathlib import Path

from twisted_mcp._command.main import main

if __name__ == "__main__":
    folder = Path(__file__).with_name({folder!r})
    flags = {flags!r}
    os.environ[{variable!r}] = "1"
    # A file that is served by its path may import the package that it is in.
    if "/" in flags[1]:
        sys.path.append(str(folder))
    main(["serve", "--rundir", str(folder), *flags, *sys.argv[1:]])
'''
_PYPROJECT = """\
[project]
name = "mcp-bundle"
version = "0"
# The one that its author ran it on. The newest may have no builds of the dependencies yet.
requires-python = "{python}"
dependencies = {dependencies}

[tool.uv]
package = false
constraint-dependencies = {bounds}
override-dependencies = {overrides}

[tool.uv.sources]
{library} = {{ path = "{wheel}" }}
"""


def layOut(project: Project, sources: Files, flags: Sequence[str]) -> Files:
    """All but the manifest. `flags` are for `serve`, and start with `--toolset`."""
    checkBounds(project, library := _library())
    wheel = f"twisted_mcp-{LIBRARY_VERSION}-py3-none-any.whl"
    pyproject = _PYPROJECT.format(
        python=pythons(),
        dependencies=json.dumps(sorted({LIBRARY_PACKAGE, *project.dependencies()}), indent=4),
        bounds=json.dumps(portable(project.bounds)),
        overrides=json.dumps(portable(project.overrides)),
        library=LIBRARY_PACKAGE,
        wheel=wheel,
    )
    # With these, the server finds its own version, as it would if it were installed.
    installed = _asInstalled(attrs.evolve(project, requirements=[]), sources)
    main = _MAIN.format(folder=SERVER_FOLDER, flags=list(flags), variable=BUNDLE_VARIABLE)
    return {
        "main.py": main.encode(),
        "pyproject.toml": pyproject.encode(),
        wheel: zipped(_wheelOf(library)),
        **{f"{SERVER_FOLDER}/{name}": content for name, content in installed.items()},
    }


def zipped(files: Files, programs: Collection[str] = ()) -> bytes:
    """`programs` are those of the files that can be run."""
    with ZipFile(buffer := BytesIO(), "w") as archive:
        for name in sorted(files):
            member = ZipInfo(name)
            mode = 0o100755 if name in programs else 0o100644
            member.create_system, member.external_attr = 3, mode << 16
            archive.writestr(member, files[name], ZIP_DEFLATED)
    return buffer.getvalue()


def pythons() -> str:
    """This version, from the first patch release that all the installed packages accept.

    uv looks for versions that suit the whole range. A host's own uv may not know our release.
    """
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    needs = " ".join(str(each.metadata.json.get("requires_python")) for each in distributions())
    patch = max(map(int, re.findall(rf">= *{re.escape(version)}\.(\d+)", needs)), default=0)
    return f"~={version}.{patch}"


def isBundle(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return "server" in json.loads(archive.read("manifest.json"))
    except (BadZipFile, KeyError, TypeError, ValueError):
        return False


def _library() -> Project:
    """The one that is running, wherever that came from."""
    package = packageOf(__file__)
    if package is None or not package.isLibrary:
        raise Refusal(f"{_FOLDER} has no metadata with it; install twisted-mcp with pip or uv")
    return attrs.evolve(projectOf(package), version=LIBRARY_VERSION)


def _wheelOf(library: Project) -> Files:
    files = {
        each.relative_to(_FOLDER.parent).as_posix(): each.read_bytes()
        for each in _FOLDER.rglob("*")
        if each.suffix in (".py", ".typed", ".js", ".css", ".html")
    }
    return _asInstalled(library, files)


def _asInstalled(project: Project, files: Files) -> Files:
    """With the `.dist-info` of a wheel."""
    info = f"{normalName(project.name).replace('-', '_')}-{project.version}.dist-info"
    every = {
        **files,
        **{f"{info}/licenses/{each.name}": each.read_bytes() for each in project.licenseFiles},
        f"{info}/METADATA": project.metadata(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = StringIO()
    rows = [(name, _digest(content), len(content)) for name, content in sorted(every.items())]
    csv.writer(record, lineterminator="\n").writerows([*rows, (f"{info}/RECORD", "", "")])
    return {**every, f"{info}/RECORD": record.getvalue().encode()}


def _digest(content: bytes) -> str:
    return "sha256=" + urlsafe_b64encode(sha256(content).digest()).decode().rstrip("=")
