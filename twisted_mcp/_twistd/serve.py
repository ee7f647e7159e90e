"""`twisted-mcp serve`: the services of `twistd mcp`, in the foreground and without twistd."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from twisted.python import usage

from .._app.stdio import logToStderr
from .._platform import ASYNCIO_REACTOR
from .loading import LoadError, announced, loadServer
from .options import Options, refuse
from .plugin import makeService


class ServeOptions(Options):
    """The command line after `serve`."""

    synopsis = "twisted-mcp serve --toolset pkg.mod | --upstreams FILE [options]"
    command = "twisted-mcp serve"
    choosesReactor = printsURLs = True
    _wantsAsyncio = False

    def opt_rundir(self, folder: str) -> None:
        """Run in this folder, which is where relative paths and local modules are then found."""
        try:
            os.chdir(os.path.expanduser(folder))
        except OSError as error:
            raise usage.UsageError(f"--rundir cannot be {folder!r}: {error.strerror}") from None

    def opt_reactor(self, name: str) -> None:
        """Give asyncio to run on that reactor, even if no handler has asyncio=True."""
        if name.strip().lower() not in ("asyncio", ASYNCIO_REACTOR):
            raise usage.UsageError(f"--reactor takes asyncio, not {name!r}; twist has the others")
        self._wantsAsyncio = True

    def postOptions(self) -> None:
        super().postOptions()
        if self._wantsAsyncio and "twisted.internet.reactor" not in sys.modules:
            from .._async import selectorreactor

            selectorreactor.install(self.overStdio)


class ScriptOptions(ServeOptions):
    """The command line of an author's own console script, which serves one module."""

    def __init__(self, module: str) -> None:
        super().__init__()
        self["toolset"].append(module)
        self.command = Path(sys.argv[0]).name
        self.synopsis = f"{self.command} [options] | config | list | call TOOL [KEY=VALUE ...]"

    def parseArgs(self, *arguments: str) -> None:
        if arguments and arguments[0].strip().lower() == "bundle":
            raise usage.UsageError("to make a bundle, run twisted-mcp bundle beside pyproject.toml")
        if arguments:
            raise usage.UsageError(
                f"{arguments[0]!r} is out of place; the first word may be serve, config, list, "
                "call, read, prompt or check"
            )

    def opt_version(self) -> NoReturn:
        """Print the server's name and version."""
        try:
            with redirect_stdout(sys.stderr):
                server = loadServer(self["toolset"], Path.cwd())
        except LoadError as error:
            refuse(error)
        print(*announced(server))
        sys.exit(0)


def serve(arguments: Sequence[str], module: str | None = None) -> NoReturn:
    options = ServeOptions() if module is None else ScriptOptions(module)
    options.parseOptions(arguments)
    logToStderr()
    service = makeService(options)
    # Imported late, since that installs one if none has been chosen.
    from twisted.internet import reactor as installed

    reactor: Any = installed
    # Every port first, so that no hook runs if one of them is taken.
    service.privilegedStartService()
    service.startService()
    reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
    reactor.run()
    sys.exit(0)
