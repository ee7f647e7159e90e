"""Getting the person at the terminal to a login page, and back."""

import os
import subprocess
import sys
from collections.abc import Mapping

from .._async.threads import startDaemon
from .._platform.standard import isTerminal
from .keyboard import Keyboard
from .terminal import Terminal
from .typed import tidy


class Browser:
    """The `browser` of an `OAuth`: it prints the page's address, opens it, and takes a paste.

    The paste is for a browser on another machine, which cannot reach our listener.
    """

    def __init__(self, keyboard: Keyboard, terminal: Terminal, opens: bool = True) -> None:
        self._keyboard = keyboard
        self._terminal = terminal
        self._opens = opens

    async def __call__(self, page: str) -> str | None:
        from .._client.oauth.authorization import parametersOf

        self._terminal.note(f"Log in at this address:\n\n  {page}\n")
        self._terminal.note(
            "If your browser is on another machine, it ends on a page that does not load.\n"
            "Paste that page's address here."
        )
        if self._opens:
            startDaemon("twisted_mcp browser", _open, page, dict(os.environ))
        state = parametersOf(page).get("state")
        while line := await self._keyboard.line():
            address = tidy(line.decode(errors="replace")).strip("\"'<>")
            answer = parametersOf(address)
            if answer.get("state") == state and ("code" in answer or "error" in answer):
                return address
            if address:
                self._terminal.note("That is not this login's answer. Paste the whole address.")
        # There is no more input, but the answer may still come on loopback.
        return None


def hasPerson() -> bool:
    """Whether someone is there to see a prompt and to answer it."""
    return isTerminal(0) and isTerminal(sys.stderr)


def _open(page: str, environment: Mapping[str, str]) -> None:
    """In a process of its own, so that a browser cannot use our streams or die of our Ctrl-C."""
    # With no TERM, `webbrowser` does not fall back on a browser that would take the terminal.
    variables = {name: value for name, value in environment.items() if name != "TERM"}
    quiet = subprocess.DEVNULL
    subprocess.run(
        [sys.executable, "-I", "-m", "webbrowser", "-t", page],
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        env=variables,
        start_new_session=True,
    )
