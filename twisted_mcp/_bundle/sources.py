"""Which files are a toolset's: its module or package, and the neighbours that those import."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from . import Refusal
from .screening import isClutter

_IMPORTERS = ("import_module", "__import__")


class Sources:
    """Files under `root`, the folder from which the toolset is imported.

    Nothing is taken for merely lying there, since a lone file may well be in a home folder.
    """

    def __init__(self, root: Path, followsImports: bool) -> None:
        self.root = root
        self.files: set[Path] = set()
        # The dotted names of what the code imports, and the texts in it, which may name files.
        self.imports: set[str] = set()
        self._texts: set[str] = set()
        self._followsImports = followsImports
        self._computesImports = False

    def add(self, path: Path) -> None:
        """A file or a folder. A folder that is clutter stands for all that is in it."""
        if not path.is_relative_to(self.root):
            raise Refusal(f"{path} is not under {self.root}, where the toolset is; move it there")
        for file in _walk(path):
            if file not in self.files:
                self.files.add(file)
                if file.suffix == ".py" and file.is_file():
                    self._read(file)

    def addModule(self, name: str) -> None:
        for path in self._placesOf(name):
            self.add(path)

    def foreignModules(self) -> set[str]:
        tops = {each.partition(".")[0] for each in self.imports}
        tops -= {"twisted", "twisted_mcp", *sys.stdlib_module_names}
        return {each for each in tops if not self._placesOf(each)}

    def mentioned(self) -> list[str]:
        """The neighbours that the code names, and may therefore open, and that were not added."""
        named = {each.removeprefix("./").partition("/")[0] for each in self._texts}
        added = self._added()
        found = named.intersection(os.listdir(self.root)) - added
        patterns = [each for each in named if re.fullmatch(r"(?=.*\w)[\w.-]*\*[\w.*-]*", each)]
        for name in self._neighbours():
            if name.removesuffix(".py") in named or any(fnmatchcase(name, it) for it in patterns):
                found.add(name)
        if self.root.name == "src":
            above = named.intersection(os.listdir(self.root.parent)) - added - {"src"}
            found |= {f"../{each}" for each in above}
        return sorted(found)

    def unmentioned(self) -> list[str]:
        """The other neighbours, if the code could reach them by a name that it works out."""
        isLoose = any(each.parent == self.root for each in self.files)
        mayReach = self._followsImports and (isLoose or self._computesImports)
        return sorted(self._neighbours().difference(self.mentioned())) if mayReach else []

    def _added(self) -> set[str]:
        return {each.relative_to(self.root).parts[0] for each in self.files}

    def _neighbours(self) -> set[str]:
        names = set(os.listdir(self.root)) - self._added()
        names -= {"pyproject.toml", "requirements.txt", "uv.lock"}
        return {each for each in names if not isClutter(self.root / each)}

    def _placesOf(self, name: str) -> list[Path]:
        package, module = self.root / name, self.root / f"{name}.py"
        # Through a listing, since a disk may ignore case where `import` does not.
        listed = os.listdir(self.root)
        if name in listed and (package / "__init__.py").is_file():
            return [package]
        if module.name in listed:
            return [module]
        if name not in listed or isClutter(package) or not any(package.rglob("*.py")):
            return []
        # A plain folder is a package only if nothing else has its name.
        found = find_spec(name)
        return [package] if found is None or found.origin is None else []

    def _read(self, file: Path) -> None:
        found: set[str] = set()
        # A file that is not Python, such as a template, imports nothing.
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import):
                    found |= {each.name for each in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    found |= {str(node.module), *(f"{node.module}.{it.name}" for it in node.names)}
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self._texts.add(node.value)
                elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTERS):
                    match node.args:
                        case [ast.Constant(str(name)), *_]:
                            found |= {name} if re.fullmatch(r"\w[\w.]*", name) else set()
                        case _:
                            self._computesImports = True
        new = {each.partition(".")[0] for each in found - self.imports}
        self.imports |= found
        for name in new - {"twisted", "twisted_mcp"} if self._followsImports else ():
            self.addModule(name)


def _walk(path: Path, isTop: bool = True) -> Iterator[Path]:
    if path.is_dir() and (isTop or not (path.is_symlink() or isClutter(path))):
        for each in sorted(path.iterdir()):
            yield from _walk(each, isTop=False)
    elif path.name != "__pycache__":
        yield path
