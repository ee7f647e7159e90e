"""The entry point of `twisted-mcp`."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Each part is imported only when chosen, since a host waits while a server loads."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if _subcommand(words) == "serve":
        _serve(words[1:])
    if _subcommand(words) == "bundle":
        from .._bundle.command import bundle

        bundle(words[1:])
    from .running import run

    run(words)


def script(module: str) -> NoReturn:
    """An author's own console script: it serves `module`, or has a subcommand try that."""
    words = sys.argv[1:]
    if _subcommand(words) in ("config", "list", "call", "read", "prompt", "check"):
        from .._platform.commands import PROGRAM_SUFFIX

        # On Windows, a script is not told the suffix of its own name.
        program = os.path.abspath(sys.argv[0]).removesuffix(PROGRAM_SUFFIX) + PROGRAM_SUFFIX
        # Any flags for serving follow a --.
        split = words.index("--") if "--" in words else len(words)
        main([*words[:split], "--", program, *words[split + 1 :]])
    _serve(words[1:] if _subcommand(words) == "serve" else words, module)


def _subcommand(words: list[str]) -> str:
    return words[0].strip().lower() if words else ""


def _serve(words: list[str], module: str | None = None) -> NoReturn:
    if sys.platform != "win32":
        # A reload may be asked for while it loads. Children would inherit SIG_IGN.
        signal.signal(signal.SIGHUP, lambda number, frame: None)
    # Modules last as long as the process. A collection would free 0.2 MB, and take 10 ms or more.
    gc.disable()
    from .._twistd.serve import serve

    gc.freeze()
    gc.enable()
    serve(words, module)
