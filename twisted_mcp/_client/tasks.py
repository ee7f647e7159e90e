"""The names of the Tasks extension, as a client needs them. `rounds` follows a task."""

# The key under which a client says, among its capabilities, that it can follow tasks.
TASKS = "io.modelcontextprotocol/tasks"

# For each method, the parameter that names what it acts on. HTTP repeats that in a header.
TASK_TARGETS = {"tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId"}
