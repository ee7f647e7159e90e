"""Which sockets a process can have, and how many."""

import sys

if sys.platform == "win32":
    # Python's `select` takes 512 there. The rest are left for the connections that we make.
    MOST_WATCHED: int | None = 480

    def allowDescriptors(wanted: int) -> None:
        pass

    def requireKind(kind: str) -> None:
        """Raises `ValueError` for a kind of endpoint that this system lacks."""
        if kind in ("unix", "systemd"):
            raise ValueError(f"Windows has no {kind}: endpoints; use one such as tcp:9000")

else:
    from resource import RLIMIT_NOFILE, getrlimit, setrlimit

    MOST_WATCHED: int | None = None

    def allowDescriptors(wanted: int) -> None:
        """The usual soft limit of 1,024 would be reached long before maxConnections."""
        soft, hard = getrlimit(RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            setrlimit(RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))

    def requireKind(kind: str) -> None:
        pass
