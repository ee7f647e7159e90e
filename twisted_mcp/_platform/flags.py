"""Flags of `os.open` that only some systems have. Where one is not needed, it is 0."""

import os

# Without it Windows rewrites line ends, and stops reading at a Ctrl-Z.
BINARY: int = getattr(os, "O_BINARY", 0)
NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0)
NO_WAIT: int = getattr(os, "O_NONBLOCK", 0)
