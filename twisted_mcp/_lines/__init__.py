"""One JSON message a line, for both ends of a stream.

`protocol` has the `LineReceiver` that finds lines and decodes them, and `backlog` counts what a
peer has yet to read. Nothing here may know what a message means, or which end it is on.
"""
