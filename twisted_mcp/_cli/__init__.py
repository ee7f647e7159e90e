"""The options of `twistd mcp`, and the `twisted-mcp` command."""
