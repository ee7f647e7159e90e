"""A folder's files as resources."""

import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote, unquote

from ..._platform.filenames import isHidden, isSpecial
from ..._platform.flags import BINARY, NO_FOLLOW, NO_WAIT
from ..._wire.blocks import Embedded, Link
from ..._wire.errors import ToolError
from .directories import Directories
from .filetypes import mimeTypeOf

MAX_LISTED = 10_000
# One more than a completion may hold, which tells the client that there are more.
_MAX_SUGGESTED = 101
# A host that expands `{+path}` leaves these as they are, and the URI would then mean another file.
_RESERVED = re.compile(r"[?#]|%(?=[0-9A-Fa-f]{2})")


class Folder:
    """Serves the regular files under `root`, except hidden ones."""

    def __init__(self, uri: str, root: Path, maxBytes: int) -> None:
        self.uri = uri
        self.root = root
        self.maxBytes = maxBytes
        self._directories = Directories(root)
        self._link = lru_cache(MAX_LISTED)(self._newLink)

    def read(self, path: str) -> Embedded | None:
        # First, since even looking for such a path may open a device or reach another machine.
        if isSpecial(path):
            return None
        found = path if os.path.lexists(self.root / path) else self._respelt(path)
        file = None if found is None else self._inside(found)
        if file is None:
            return None
        try:
            # Opening a FIFO must not wait, nor a link that has just appeared be followed.
            descriptor = os.open(file, os.O_RDONLY | BINARY | NO_WAIT | NO_FOLLOW)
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
        isBinary = b"\0" in data
        uri, mimeType = self.uri + quote(path), mimeTypeOf(path, isBinary)
        with suppress(UnicodeDecodeError):
            if not isBinary:
                return Embedded(uri, data.decode("utf-8-sig"), mimeType or "text/plain")
        return Embedded(uri, data, mimeType or "application/octet-stream")

    def links(self) -> list[Link]:
        return [self._link(path) for path in islice(self._paths(), MAX_LISTED)]

    def complete(self, typed: str) -> Iterable[str]:
        # The user may be typing a name, or editing a suggestion.
        starts = tuple({_folded(typed), _folded(unquote(typed))})
        found = [_suggested(path) for path in islice(self._paths(starts), _MAX_SUGGESTED)]
        # The length of a list or a generator would be sent as the total, which we do not know.
        return found if len(found) < _MAX_SUGGESTED else deque(found)

    def _newLink(self, path: str) -> Link:
        return Link(self.uri + quote(path), path, mimeType=mimeTypeOf(path))

    def _paths(self, starts: tuple[str, ...] = ()) -> Iterator[str]:
        """Every file's path or, with `starts`, those that begin with one of them when folded."""

        def mayHold(folder: str) -> bool:
            folded = _folded(folder)
            return folded.startswith(starts) or any(each.startswith(folded) for each in starts)

        waiting = [""]
        while waiting:
            directory = self._directories.at(waiting.pop())
            for path in directory.files:
                isWanted = not starts or _folded(path).startswith(starts)
                if isWanted and (path not in directory.links or self._leadsToFile(path)):
                    yield path
            waiting += [each for each in reversed(directory.folders) if not starts or mayHold(each)]

    def _respelt(self, path: str) -> str | None:
        """The one path that differs only in how accents are composed, or by being a suggestion.

        macOS stores "é" as two characters, and keyboards give one. Some hosts percent-encode a
        suggestion a second time.
        """
        found = ""
        for part in re.findall("[^/]*/|[^/]+", normalize("NFC", path)):
            directory = self._directories.at(found)
            names = directory.folders if part.endswith("/") else directory.files
            composed = ((each, normalize("NFC", each[len(found) :])) for each in names)
            alike = [each for each, name in composed if part in (name, _suggested(name))]
            if len(alike) != 1:
                return None
            [found] = alike
        return found

    def _leadsToFile(self, path: str) -> bool:
        file = self._inside(path)
        return file is not None and os.path.isfile(file)

    def _inside(self, path: str) -> Path | None:
        try:
            file = Path(os.path.realpath(self.root / path))
        except (OSError, ValueError):
            return None
        if not file.is_relative_to(self.root):
            return None
        parts = Path(path).parts + file.relative_to(self.root).parts
        return None if any(map(isHidden, parts)) else file


def _folded(text: str) -> str:
    return normalize("NFD", text).casefold()


def _suggested(path: str) -> str:
    return _RESERVED.sub(lambda reserved: quote(reserved[0]), path)
