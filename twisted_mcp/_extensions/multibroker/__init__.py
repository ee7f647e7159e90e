"""Managed shutdown of a stdio child, as the multibroker of Perl's AnyEvent::MCP asks for it.

A layer around every request notes when the server was last used. Once it is idle, it tells the
broker, which may then ask it to exit. What counts as idle is for the core and its parts to say.
"""
