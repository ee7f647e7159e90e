"""A folder's files as resources."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote

import attrs

from .._wire.content import Embedded, Link
from .._wire.errors import ToolError

MAX_LISTED = 10_000


@attrs.frozen
class Folder:
    """Serves the regular files under `root`, except hidden ones."""

    uri: str
    root: Path
    maxBytes: int

    def read(self, path: str) -> Embedded | None:
        file = self._inside(path)
        if file is None:
            return None
        try:
            # Opening a FIFO must not wait, nor a link that has just appeared be followed.
            descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        except OSError:
            return None
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return None
            with open(descriptor, "rb", closefd=False) as opened:
                data = opened.read(self.maxBytes + 1)
        finally:
            os.close(descriptor)
        if len(data) > self.maxBytes:
            raise ToolError(
                f"the file is larger than the limit of {self.maxBytes} bytes (maxBytes)"
            )
        uri, mimeType = self.uri + quote(path), _mimeType(path)
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return Embedded(uri, data.decode("utf-8-sig"), mimeType or "text/plain")
        return Embedded(uri, data, mimeType or "application/octet-stream")

    def links(self) -> list[Link]:
        return [
            Link(self.uri + quote(path), path, mimeType=_mimeType(path))
            for path in islice(self._paths(), MAX_LISTED)
        ]

    def complete(self, typed: str) -> list[str]:
        return [path for path in islice(self._paths(), MAX_LISTED) if path.startswith(typed)]

    def _paths(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.root):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                path = os.path.relpath(os.path.join(parent, name), self.root)
                file = self._inside(path)
                # A name that is not UTF-8 has no URI that leads back to it.
                if file is not None and os.path.isfile(file) and path.isprintable():
                    yield path

    def _inside(self, path: str) -> Path | None:
        try:
            file = Path(os.path.realpath(self.root / path))
        except (OSError, ValueError):
            return None
        if not file.is_relative_to(self.root):
            return None
        parts = Path(path).parts + file.relative_to(self.root).parts
        return None if any(part.startswith(".") for part in parts) else file


def _mimeType(path: str) -> str | None:
    # Imported late: it reads the system's tables.
    import mimetypes

    mimeType, compression = mimetypes.guess_type("/" + path)
    return None if compression else mimeType
