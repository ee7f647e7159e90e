"""The `twisted-mcp` command, with which a person tries a server or sets it up for a host.

One run goes this way:

    main        hands `serve` to `_twistd` and `bundle` to `_bundle`, and goes on here otherwise
    flags       parses the command line
    running     runs the reactor, and turns the outcome into a message and an exit status
    target      works out which server is named, and connects a client to it
    commands    does `list`, `call`, `read` and `prompt`, with `typed` to read their arguments,
                `asking` to put the server's questions, and `showing` to lay out the results
    terminal    writes the text, with whatever would command a terminal spelled out

`check`, with its rules in `portability` and its sums in `context`, and `config`, with `lasting`,
stand where `commands` does.
`survey` is `check --upstreams`, and runs a gateway that has no listener, as `pin`
does. `bridge` uses no client: it copies
bytes between stdio and a socket, and `pendingreplies` says when it may exit. Nor does `logins`,
which has `login` and `logout`. `browsing` takes a person to a login page, for any subcommand, and
shares the `keyboard` with `asking`.

No protocol logic goes here: how to speak to a server belongs in `_client`, where programs get it
too. Nor do they import a toolset: one is tried by starting `serve`, as a host would.
"""
