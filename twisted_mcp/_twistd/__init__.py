"""The program `twistd mcp`, which is also `twist mcp`.

`options` parses the flags, most of which are made from the server's settings. `plugin` has
`loading` import what `--toolset` names, applies the flags, and gives twistd the services to run.
`process` decides how the process ends, and `logs` keeps a full stream from stopping it.
`children` and `files` let tools start processes of their own.

Nothing here may be needed to serve: whatever a flag does, a keyword can do as well.
"""
