"""The server as a program: `twisted-mcp serve`, and the plugin of `twistd` and `twist`.

`options` parses the flags, most of which are made from the server's settings. `plugin` has
`loading` import what `--toolset` names, applies the flags, and gives the services to run, either to
twistd or to `serve`, which runs them itself. `listening` has those of a process with ports.
`process` decides how the process ends, `hangup` answers SIGHUP, and `logs` keeps a full stream from
stopping it. `children` and `files` let tools start processes of their own.

Nothing here may be needed to serve: whatever a flag does, a keyword can do as well.
"""
