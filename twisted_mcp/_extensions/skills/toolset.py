"""A folder of skills, as a toolset."""

import os
import re
from pathlib import Path

from ..._toolset.entry import CacheScope, cacheHints
from ..._toolset.registry import Registry
from ..._toolset.toolset import Toolset, registryOf
from .extension import Skills
from .folder import SkillFolder

_URI = re.compile(r"[a-z][a-z0-9+.-]*://([\w.~-]+/)*", re.ASCII)


def skillsIn(
    path: str | os.PathLike[str],
    /,
    *,
    uri: str = "skill://",
    ttl: float = 0,
    cacheScope: CacheScope = "private",
) -> Toolset:
    """A toolset, to serve or to mount, of the skills under `path` or of the one that it is.

    Each skill's URI is `uri`, then any folders that it is grouped in, then its name. `ttl` and
    `cacheScope` are as for `Toolset`. A broken skill is left out, and logged with its file and
    line. Raises `ValueError` if that leaves nothing to serve.
    """
    # Not resolved, since a deployment may point a link at each new release.
    root = Path(path).expanduser().absolute()
    if root.name.lower() == "skill.md" and root.is_file():
        root = root.parent
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder")
    base = uri if uri.endswith("/") else uri + "/"
    if not _URI.fullmatch(base):
        raise ValueError(f"uri must be like skill:// or skill://acme/billing, not {uri!r}")
    # Apart from the toolset's own, which as a class attribute is copied for each instance.
    registry = Registry(cacheHints=cacheHints(ttl, cacheScope))
    folder = SkillFolder(root, base, registry)
    registry.require(Skills, folder)
    if not (readings := folder.scan()):
        raise ValueError(f"{root} has no skill; each is a folder with a SKILL.md, and not hidden")
    if len(problems := folder.apply(readings)) == len(readings):
        raise ValueError("\n".join(problems))
    folder.report(problems)
    toolset = Toolset(ttl=ttl, cacheScope=cacheScope)
    registryOf(toolset).mount(registry, None)
    return toolset
