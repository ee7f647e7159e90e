"""What a tool needs of the process in order to start other processes."""

import sys
from contextlib import suppress
from typing import Any

from twisted.logger import LoggingFile

# A toolset may have wrapped a stream anew. Collecting its wrapper would close the file.
_everyStream: list[object] = []


class OwnStreams:
    """`sys.stdout` and `sys.stderr` as the toolsets left them, before Twisted took them."""

    def __init__(self) -> None:
        self._streams: dict[str, Any] = {"stdout": sys.__stdout__, "stderr": sys.__stderr__}
        self.remember()

    def remember(self) -> None:
        for name in self._streams:
            if not isinstance(stream := getattr(sys, name), LoggingFile):
                self._streams[name] = stream
                _everyStream.append(stream)

    def restore(self) -> None:
        self.remember()
        for name, stream in self._streams.items():
            setattr(sys, name, stream)
            with suppress(AttributeError):
                stream.reconfigure(line_buffering=True)

    def giveDescriptors(self) -> None:
        """To Twisted's stand-ins, which stay."""
        for name, real in self._streams.items():
            if real is not None and type(stream := getattr(sys, name)) is LoggingFile:
                setattr(sys, name, _LoggedStream(stream, real))


class _LoggedStream(LoggingFile):
    """Text goes to the log, as with Twisted's own. A child process gets the real stream."""

    def __init__(self, logged: LoggingFile, real: Any) -> None:
        super().__init__(logged.log, logged.level, logged.encoding)
        # A writer from `codecs` has its file as `stream`.
        self.buffer = real.buffer if hasattr(real, "buffer") else getattr(real, "stream", real)

    def fileno(self) -> int:  # type: ignore[override]
        return int(self.buffer.fileno())
