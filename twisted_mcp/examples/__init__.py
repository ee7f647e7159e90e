"""Toolsets that are ready to serve, and to copy from.

Each module has a `tools`, which `twistd mcp --toolset twisted_mcp.examples.NAME` finds and serves.
They use only the public API, as a user's own would, and nothing in the library imports them.
"""
