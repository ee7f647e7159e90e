"""Ending a child whose gateway was killed, and so could not end it."""

import os
import subprocess
from contextlib import suppress

# Its input ends when we do. The child's own has ended too, so that first gets a second to exit.
_SCRIPT = 'read _; sleep 1; kill -TERM "-$0" && sleep 1 && kill -KILL "-$0"'


class Reaper:
    """A shell that waits beside a process group. On Windows the child's job object does this."""

    def __init__(self, group: int) -> None:
        self._shell: subprocess.Popen[bytes] | None = None
        # A container may have no shell, but then it takes its processes with it.
        with suppress(OSError):
            if os.name == "posix":
                self._shell = subprocess.Popen(
                    ["/bin/sh", "-c", _SCRIPT, str(group)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

    def dismiss(self) -> None:
        """The group has ended, and its number may come to be another's."""
        shell, self._shell = self._shell, None
        if shell is not None:
            with shell:
                shell.kill()
