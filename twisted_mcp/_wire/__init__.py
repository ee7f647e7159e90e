"""What is on the wire: JSON-RPC messages, their encoding, and what each revision of MCP knows.

`codec` turns bytes into values and back. `messages` checks and builds the envelopes, `errors` has
the codes, and `content` and `blocks` what results carry. `revisions` is a table of what each
revision lacks. `headers` has the format that HTTP adds. `remains` and
`suspects` tell whose a message was that cannot be read.

The server and the client share all of it, so nothing here may keep global state, do I/O, import
Twisted or name an extension.
"""
