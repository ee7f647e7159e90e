"""The testing kit: the real client and the real server, joined in memory.

`kit` has the client that a test drives, and `pipe` the connection, which needs no flushing.
`harness` is added to the server, through the same layers that extensions use, to deliver at safe
moments and to keep the exceptions that a real client would not see.

Nothing here may stand in for a part of the server or the client, or a test would prove less.
"""
