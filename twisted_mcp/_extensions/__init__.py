"""Features that extend the protocol, one folder each.

Each has a subclass of `_server.extensions.Extension`, whose hooks the core calls, and is given an
`ExtensionHost`, through which it calls the core. `_app.assembly` plugs it in. An extension may use
the types that those two hand it, and no other part of the core, nor another extension.
"""
