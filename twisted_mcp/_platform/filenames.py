"""Names that Windows or macOS reads as something other than what they spell."""

import os
import re

from . import MACOS, WINDOWS

# Whether this system's disks, as a rule, take `a` and `A` for one name.
IGNORES_CASE = WINDOWS or MACOS

# A backslash parts folders, a colon names a drive or a stream, and the rest are wildcards. A final
# dot or space is dropped. A device is found in every folder, whatever suffix follows its name.
_SPECIAL = re.compile(
    r'[\x00-\x1f\\:*?"<>|]|^/|[. ](?:/|\Z)'
    r"|(?:^|/)(?:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³]) *(?:[./]|\Z)",
    re.IGNORECASE,
)
# A Mac's HFS+ disk skips these characters when it looks for a name.
_HIDDEN = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]*\.")
_ENCODED_DRIVE = re.compile(r"^(file:///[a-z])%3A(?=/|\Z)", re.IGNORECASE)
_JUNCTION = 0xA0000003


def isSpecial(path: str, onWindows: bool = WINDOWS) -> bool:
    """Whether a relative path, parted by slashes, could reach something that it does not spell."""
    return onWindows and _SPECIAL.search(path) is not None


def isHidden(name: str) -> bool:
    """Whether it could reach a file whose name starts with a dot."""
    return _HIDDEN.match(name) is not None


def namesDrive(text: str, onWindows: bool = WINDOWS) -> bool:
    """Joined to a folder's path, even `D:notes` replaces it."""
    return onWindows and text[1:2] == ":" and text[0].isascii() and text[0].isalpha()


def isJunction(status: os.stat_result) -> bool:
    """A junction is a link to a folder, which `lstat` reports as a plain folder."""
    return getattr(status, "st_reparse_tag", 0) == _JUNCTION


def withPlainDrive(uri: str, onWindows: bool = WINDOWS) -> str:
    """`file:///c%3A/x`, as VS Code writes it, in the spelling that `Path.from_uri` reads."""
    return _ENCODED_DRIVE.sub(r"\1:", uri) if onWindows else uri
