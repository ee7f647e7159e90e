"""Streamable HTTP.

There are two fronts, which each make an `HTTPRequest`: our own `listener`, and `webrequest` for a
resource in the user's Site. `admission` checks the request's Host and Origin and finds its caller,
and `endpoint` reads its message and tells the eras apart, by the `rules`. A stateless request gets
a session of its own, and a `Post` as its channel, which answers with JSON or with an event stream
(`responses`).

The earlier revisions go on to `sessionendpoint`. Their signed ids are in `sessionids`, what one
process keeps of them in `sessions`, their streams in `resumable`, and what keeps a session whole
across processes in `replication`.

The rules must stand once, so a front may hold none: it only frames requests and responses.
"""
