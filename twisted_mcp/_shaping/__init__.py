"""Offering another's tools on the operator's terms.

`Shaped` mounts a toolset behind a transform, which takes each tool through these steps. Each is a
folder that is imported only if it is asked for, and knows nothing of the others.

    pins        withholds a definition that is not the one which was accepted
    overrides   renames, describes, guards and narrows a tool, and leaves out those that write
    approval    has the user agree to each call

A transform sees one entry at a time. What needs a whole list, such as an override that matches
nothing, is done in a `review`, which an upstream asks for at each list that it fetches.

An upstream also asks its reviewers before it sends a call, since the entry comes from the list for
all, and the caller's own child may define that tool otherwise. When a verdict changes, the `gate`
adds the tools anew, so the core needs no way to run a transform again.
"""
