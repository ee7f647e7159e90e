"""Prints each dependency that a user may install, pinned to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
forUsers = [name for name in extras if name not in ("test", "docs", "fuzz", "lint")]
for requirement in project["dependencies"] + [each for name in forUsers for each in extras[name]]:
    if bound := re.match(r"([\w.-]+)>=([\d.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}")
    elif not requirement.startswith("twisted["):
        raise SystemExit(f"{requirement} has no lower bound")
