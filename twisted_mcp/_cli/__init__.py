"""The name by which some launch entries in hosts' settings call the `twisted-mcp` command.

`twisted-mcp config` has printed entries that import `_cli.main`, and they must go on working.
"""
