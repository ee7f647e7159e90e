"""Saving a file of upstreams, and seeing what the gateway makes of it without starting anything."""

import json

from twisted_mcp._gateway.extension import Gateway
from twisted_mcp._toolset.toolset import registryOf
from twisted_mcp.gateway import upstreams

TOOLS = ("read", "drop", "delete")


def save(folder, document, name="servers.json"):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(document if isinstance(document, str) else json.dumps(document), "utf-8")
    return file


def offered(toolset, names=TOOLS):
    """The names that clients would see, if each upstream had the tools `names`."""
    return {
        f"{mount.prefix}_{name}" if mount.prefix else name
        for registry, [mount] in registryOf(toolset).mounts.items()
        for name in _termsOf(registry).filters.tools.select(names, registry.prefixes()).offered
    }


def sources(file):
    """Each entry's prefix, its command or address, and the options for reaching it."""
    return [
        (mount.prefix, source.target, dict(source.options))
        for registry, [mount] in registryOf(upstreams(file)).mounts.items()
        for source in [registry.extensions[Gateway]._source]
    ]


def _termsOf(registry):
    return registry.extensions[Gateway]._terms
