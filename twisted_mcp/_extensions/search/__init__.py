"""Tool search: a model is listed a handful of tools, and looks for the others as it needs them.

`extension` shortens the list, and turns each `call_tool` into a call of the tool that it names
before anything else has seen it. A search asks for the caller's whole list as a client would, so it
finds exactly what would have been listed. `index` ranks that list, by `words` and their `stemming`.

It is a layer and not a transform, since a transform cannot see what middleware hides.
"""
