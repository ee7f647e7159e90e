"""Our own HTTP/1.1 server, which is the front that `HTTPService` and `--http` use.

A `connection` gives its bytes to a `reader`, which has llhttp find each `head` and the pieces of
its `body`. The `factory` makes a `request` of them as soon as the head is whole, and hands that
to admission, which asks for the body only once it knows the caller. The factory also counts the
connections, and wakes those whose peer is late. `webview` is for functions that authenticate.

Nothing here knows MCP's rules. It knows framing, deadlines and the limits on bytes.
"""
