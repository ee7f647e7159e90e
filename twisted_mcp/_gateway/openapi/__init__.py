"""A web API as an upstream, from its OpenAPI document.

The gateway's client is given a transport that answers `tools/list` from the document, and turns
`tools/call` into a request to the API. So all that the gateway does for an upstream holds here too.

    toolset     `OpenAPI`, and the source that opens such a client
    transport   stands where an MCP server would
    catalog     chooses and names the operations, once for all callers
    operation   one operation as a tool: its arguments, and the request that they make
    paths       finds where an argument or a redirect would lead to another operation
    redirects   follows those that stay in the origin
    bodies      chooses a body's media type, and encodes it
    styles      writes a value in a path, a query or a header
    schemas     turns the document's schemas into JSON Schema, of a bounded size
    swagger     restates an operation of Swagger 2.0 in the terms of OpenAPI 3
    document    reads one within limits, and follows its references; `yamltext` reads YAML
    answers     makes a result of a response, and `keys` takes the entry's keys out of it

Only `toolset`, `transport` and `redirects` do I/O. Outside this folder, only `config` knows of it.

A toolset with an invoker of its own would have needed filters, reloading, pins and callers'
credentials a second time. The price is that arguments are checked after any approval. We walk the
document's plain JSON, since parsers that model it refuse real documents for harmless slips.
"""
