"""An authorization server for hosts, at which people sign in with an account that they have.

A host finds the `authority`'s endpoints, and is one of its `clients`. It sends a browser to
`consent`, which asks the person and sends them on to the `provider`. They come back with an
account, which the `policy` lets in or not. `people` keeps those who are in, each with their logins,
and `tokens` gives and verifies the tokens of a login. `pages` serves all this, in the `layout`.

Nothing is stored for a stranger, so no stranger can fill the `store`. A registration, a form and
the `state` that goes to the provider are each sealed, and carried by whoever they are for.

The provider's tokens must never leave this package, except for the provider.

A person has one record, which is changed by compare-and-swap and read at each request, so
`sign-out` needs no word to a running server. The operator's patterns are applied at that read. The
secrets encrypt only the store's own key, so changing them rewrites one record.
"""
