"""The adapter for the four revisions that open with `initialize`.

The core speaks only the stateless revision. A `HandshakeSession` remembers what `initialize` said,
and supplies it with each later request. When a result asks questions, the session puts them to the
client as requests (`questions`), and runs the request again with the answers. `lowering` then takes
out of the result what the client's revision does not know. `watch` holds the subscriptions that
these revisions tie to a session, and `batch` the batches of 2025-03-26.

Nothing here may know of a transport. How a session is kept over HTTP belongs in `_http`.
"""
