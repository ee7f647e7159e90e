"""Verifiers of bearer tokens, each an `ITokenVerifier`.

`tokenfile` has static tokens. `jwt` checks signed ones, against the issuer's `keys`. Nothing here
may know of the request that a token came with, or put a token in a log or an error.
"""
