"""Long results: a model gets the first part and a cursor, and reads on with `read_result`.

`extension` cuts a result as it leaves for its client, whether a call or a task has made it, so
middleware and the store of tasks have the whole. `text` says what of a result a model reads, and
`shelf` keeps the further parts for their owner. Another process asks for a part over the bus.

It is a layer and not a wrapper, or a task would store a cursor that expires long before it does.
"""
