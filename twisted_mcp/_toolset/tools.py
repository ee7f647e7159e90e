"""Tools."""

from typing import Any, Literal, get_args

import attrs

from .._schema.compiler import ANYTHING
from .._schema.shape import Shape, publish
from .._wire.codec import JSON
from .._wire.headers import Mirrors, mirrors
from .._wire.messages import TOOLS_CHANGED, present
from .entry import CommonOptions, Entry, checkedName, checkOptions, commonFields
from .handler import Function, Signature, nameOf
from .outputs import Output, handwrittenObject, handwrittenOutput, outputOf

TaskMode = Literal["optional", "required"]
_HINTS = ("readOnly", "destructive", "idempotent", "openWorld")


class ToolOptions(CommonOptions, total=False):
    readOnly: bool
    destructive: bool
    idempotent: bool
    openWorld: bool
    inputSchema: JSON
    outputSchema: JSON
    ignoreExtras: bool
    task: TaskMode


@attrs.frozen(kw_only=True, eq=False)
class Tool(Entry):
    kind = "tools"
    changeNotice = TOOLS_CHANGED

    output: Output
    mirrors: Mirrors
    task: TaskMode | None = None
    ignoreExtras: bool = False
    # With a hand-written schema: the parameter that takes all the arguments, and the schema.
    raw: tuple[str, Shape] | None = None

    def prepare(self, arguments: JSON, ignoreExtras: bool) -> dict[str, Any]:
        if self.raw is None:
            return self.parameters.loadMembers(arguments, ignoreExtras or self.ignoreExtras)
        parameter, shape = self.raw
        return {parameter: shape.load(arguments)}

    def present(self, value: Any, target: str) -> JSON:
        return self.output.present(value)

    def refuse(self, code: int, message: str) -> JSON:
        return toolError(message)


def toolError(message: str) -> JSON:
    return {"content": [{"type": "text", "text": message}], "isError": True}


def declareTool(function: Function, options: ToolOptions) -> Tool:
    name = options.get("name", nameOf(function))
    label = f'tool "{name}"'
    signature = Signature(function, label)
    checkOptions(options, ToolOptions, label)
    checkedName(name, label)
    task = options.get("task")
    if task not in (None, *get_args(TaskMode)):
        raise ValueError(f'{label}: task must be "optional" or "required"')
    inputSchema, inputFields = _input(signature, options, label)
    if "outputSchema" in options:
        with signature.blame("outputSchema"):
            output = handwrittenOutput(options["outputSchema"])
    else:
        with signature.blame("its return type"):
            output = outputOf(signature.result())
    try:
        mirrored = mirrors(inputSchema)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    hints = present(**{f"{hint}Hint": options.get(hint) for hint in _HINTS})
    common = commonFields(
        signature,
        name,
        options,
        inputSchema=inputSchema,
        outputSchema=output.schema,
        annotations=hints or None,
    )
    return Tool(key=name, output=output, mirrors=mirrored, task=task, **inputFields, **common)


def _input(signature: Signature, options: ToolOptions, label: str) -> tuple[JSON, dict[str, Any]]:
    if "inputSchema" in options:
        if len(signature.names) != 1:
            raise TypeError(f"{label}: with inputSchema it must take one dict of all the arguments")
        with signature.blame("inputSchema"):
            shape = handwrittenObject(options["inputSchema"])
        return ANYTHING.dump(options["inputSchema"]), {"raw": (signature.names[0], shape)}
    parameters = signature.parameters()
    schema = publish(parameters, output=False)
    ignoreExtras = options.get("ignoreExtras", False)
    if ignoreExtras:
        del schema["additionalProperties"]
    return schema, {"parameters": parameters, "ignoreExtras": ignoreExtras}
