"""One conversation with a server, whatever carries it.

`opening` finds the server's era. The `session` then sends, and sorts what comes in. `requests`
matches replies to requests. `questions` keeps the server's own requests, and `answers` has the user
deal with them. `envelopes` and `noise` mend or skip what is malformed.
"""
