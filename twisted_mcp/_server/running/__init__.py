"""Running an entry's handler for a request.

`invocation` checks scopes and arguments, and puts the wrappers around an `entryrun`. That has the
`runner` run the handler: at once if it can, and otherwise as an `execution`, which may need
`queueing` for its slots and `timing` for its timeout. `providing` puts its dependencies around it,
and `results` says what came of it. `resultcheck` looks at what a wrapper makes of that.

A handler's `Call` reaches its request through `callcontext`. `suspension` lets the call outlast
that request. At a question, `waiting` keeps and charges it, and gives it the `requeststate` by
which the answers find it again.
"""
