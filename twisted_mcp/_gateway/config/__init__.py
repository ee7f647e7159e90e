"""The file in which hosts list their servers.

`document` parses it. `hosts` tells whose it is, and puts that host's own forms into ours. `entry`
reads one entry, with `variables` to fill it in. `rules` reads what stands beside the entries, and
`unknown` judges the keys that neither of them reads. `keys` and `values` have the spellings and
the forms that they share. `reading` takes a file through all of these, and starts nothing.

`upstreamfile` is the toolset. It reads again when `versions` shows that a file has been saved, and
has its `lineup` mount and unmount what differs.

One rule holds throughout: what the file means to close is closed, or the start is refused.

A changed entry's successor is mounted in the same turn, with its own scopes and the lists that the
old one had. Only its connectors wait, for the old children's end, so a call waits where it would
for any child that is starting. New filters are applied in place. For a new shape the upstream is
mounted aside, where nothing shows, while one `Shaped` gives way to the next. The files are polled,
since one `stat` sees a rename, a moved link and a network disk alike on every system.
"""

from .upstreamfile import UpstreamFile, upstreams

__all__ = ["UpstreamFile", "upstreams"]
