"""Withholding a tool whose definition is not one that has been accepted.

`pins` judges definitions, shows how they differ, and accepts them. `files` keeps them in the
server's folder of state, which is also how `twisted-mcp pin` reaches a server that runs.
`extension` learns where that folder is.

After the first list, only accepting writes the pins. A server records what it withholds in another
file, since the command's own child may never list those definitions.
"""

from .extension import pinsFor
from .pins import Pins

__all__ = ["Pins", "pinsFor"]
