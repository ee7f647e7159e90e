"""Starting a process so that it can be ended together with all that it starts."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from errno import ENOENT
from subprocess import PIPE

from . import batch, commands

if sys.platform == "win32":
    from . import win32

    class ProcessTree:
        """A process on three pipes, in a Job Object. Windows cannot ask one to end."""

        def __init__(
            self, command: Sequence[str], env: Mapping[str, str], cwd: commands.Folder
        ) -> None:
            if cwd is not None and not os.path.isdir(cwd):
                raise FileNotFoundError(ENOENT, os.strerror(ENOENT), cwd)
            if (program := commands.find(command[0], env, cwd)) is None:
                raise FileNotFoundError(ENOENT, os.strerror(ENOENT), command[0])
            line: str | list[str] = [program, *command[1:]]
            if batch.isBatch(program):
                line = batch.commandLine(commands.shell(), line)
            # Suspended, so that it can start nothing before it is in the job.
            flags = subprocess.CREATE_NO_WINDOW | win32.CREATE_SUSPENDED
            self._job = win32.Job()
            try:
                self.root = subprocess.Popen(
                    line, 0, None, PIPE, PIPE, PIPE, env=env, cwd=cwd, creationflags=flags
                )
            except BaseException:
                self._job.end()
                raise
            try:
                self._job.adopt(self.root.pid)
            except OSError:
                with self.root:
                    self.root.kill()
                    self._job.end()
                raise

        def terminate(self) -> bool:
            self.kill()
            return False

        def remains(self) -> bool:
            return self.root.poll() is None

        def kill(self) -> None:
            self._job.end()

else:

    class ProcessTree:
        """A process on three pipes, in a process group of its own."""

        def __init__(
            self, command: Sequence[str], env: Mapping[str, str], cwd: commands.Folder
        ) -> None:
            self.root = subprocess.Popen(
                command, 0, None, PIPE, PIPE, PIPE, env=env, cwd=cwd, start_new_session=True
            )

        def terminate(self) -> bool:
            """Ask them all to end, and say whether any is left to wait for."""
            return self._signal(signal.SIGTERM)

        def remains(self) -> bool:
            return self._signal(0)

        def kill(self) -> None:
            self._signal(signal.SIGKILL)

        def _signal(self, number: int) -> bool:
            try:
                os.killpg(self.root.pid, number)
            except (ProcessLookupError, PermissionError):
                return False
            return True
