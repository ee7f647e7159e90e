"""`twisted-mcp bundle`: a toolset as an MCP Bundle, the zip file that desktop hosts install.

A bundle holds nothing compiled. It is of the type `uv`, so the host fetches a Python and the
dependencies that suit its own machine:

    manifest.json    what the host shows, asks for and runs
    pyproject.toml   the dependencies
    main.py          starts `twisted-mcp serve`
    server/          the author's files
    twisted_mcp-*.whl   this library, so that no index need have it

`command` loads the toolset and joins the rest. `project` reads what its package says of itself, and
`requirements` what else its author has declared, with `listing` for requirements.txt and `locks`
for uv's lock and settings. `sources` finds its files, and `screening`, with `ignoring`, keeps
secrets and clutter out of them. `archive` lays out the bundle, and `descriptions` writes its
manifest and the registry's server.json.

Only `_command/main.py` names this folder.
"""

import sys

from .._client.errors import printable


class Refusal(Exception):
    """No bundle can be made. Its text gives the cause and the remedy."""


def note(*lines: str) -> None:
    """Tell the author."""
    for each in lines:
        print(printable(each), file=sys.stderr)
