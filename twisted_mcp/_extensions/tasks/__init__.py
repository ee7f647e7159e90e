"""The Tasks extension: tool calls that outlast their request.

`extension` wraps a call to a tool that has `task=`, or whose handler detaches. Only it and `terms`
are loaded until a server has a store or a task.

The `keeper` stores a `Task` and answers with its id. A `Run` then carries the call on as a request
of no connection, and `RunningTasks` renews its lease and stores how it ends. `TaskRecovery` finds
the tasks whose lease has lapsed, or that have expired. They all go through `TaskRecords`, which
makes whole changes on any `ITaskStore`, such as those of `memory`, `sqlite` and `redis`. Clients
share the store by its `quota`, and take `turns` at it.

The fields of `Task` are a stored format: every later release must read what this one writes.
"""
