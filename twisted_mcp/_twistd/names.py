"""What the other subcommands must know of `serve`, whose server it does not import."""

import os
import sys
from pathlib import Path

from .._platform import ASYNCIO_REACTOR

# With this variable set, a server whose toolset needs the asyncio reactor and lacks it exits with
# this status, so as to be started again. Only loading the toolset tells, and that is too late.
RETRY_VARIABLE = "TWISTED_MCP_MAY_RESTART"
NEEDS_ASYNCIO = 78
ASYNCIO_FLAG = f"--reactor={ASYNCIO_REACTOR}"
# With this one set, a server writes a line to stderr before it starts: this name, and then JSON
# with its own name and the settings that its user must supply, for want of which it may not start.
DESCRIBE_VARIABLE = "TWISTED_MCP_DESCRIBE"


def twistedMCP() -> list[str]:
    """The absolute command of our script, which needs no environment."""
    # Imported late, since a server needs this only to reload.
    import sysconfig

    from .._platform.commands import PROGRAM_SUFFIX

    path = Path(sysconfig.get_path("scripts")) / f"twisted-mcp{PROGRAM_SUFFIX}"
    if path.is_file():
        return [str(path)]
    # Installed somewhere else, as by `pip install --user`.
    return [sys.executable, "-P", "-c", "from twisted_mcp._command.main import main; main()"]


def splitName(specification: str) -> tuple[str, str]:
    """The module or file, and the name in it, which may be empty."""
    source, colon, name = specification.rpartition(":")
    if colon and all(part.isidentifier() for part in name.strip().split(".")) and not isFile(name):
        return source.strip(), name.strip()
    return specification, ""


def isFile(source: str) -> bool:
    return source.lower().endswith(".py") or "/" in source or os.sep in source
