"""Tools."""

from collections.abc import Collection
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import attrs

from .._schema.records import Record
from .._schema.shape import Shape, publish
from .._wire.codec import JSON
from .._wire.headers import Mirrors, mirrors
from .._wire.messages import TOOLS_CHANGED, present
from .entry import CommonOptions, Entry, checkedName, checkOptions, commonFields
from .handler import Function
from .invoker import FunctionInvoker
from .outputs import Output, StructuredOutput, outputOf
from .porting import toolValue
from .signature import Signature, nameOf

TaskMode = Literal["optional", "required"]
_HINTS = ("readOnly", "destructive", "idempotent", "openWorld")
# Gemini CLI adds this argument to every tool's schema, for its own scheduler, and then sends it on.
_HOSTS_OWN = "wait_for_previous"


@runtime_checkable
class Attachment(Protocol):
    """The value of an option that an extension supplies, which knows what it does to a tool."""

    def _attachedTo(self, tool: "Tool") -> "Tool": ...


class ToolOptions(CommonOptions, total=False):
    """The keywords of `Toolset.tool`."""

    readOnly: bool
    destructive: bool
    idempotent: bool
    openWorld: bool
    inputSchema: JSON
    outputSchema: JSON
    ignoreExtras: bool
    replay: bool
    task: TaskMode
    view: Attachment


@attrs.frozen(kw_only=True, eq=False)
class Tool(Entry):
    """An entry for a model to call. Its failures are results, so that the model can read them."""

    kind = "tools"
    changeNotice = TOOLS_CHANGED

    # The arguments that a request over HTTP repeats in headers.
    mirrors: Mirrors = attrs.Factory(dict)

    @property
    def isRepeatable(self) -> bool:
        """Whether its hints say that a second run of all of it does no harm."""
        hints = self.definition.get("annotations", {})
        return hints.get("readOnlyHint") is True or hints.get("idempotentHint") is True

    def mayReplay(self, method: str) -> bool:
        return self.replay or self.isRepeatable

    def refuse(self, code: int, message: str) -> JSON:
        return toolError(message)


@attrs.frozen(eq=False)
class ToolInvoker(FunctionInvoker):
    """Gives a function its arguments one by one or, under a hand-written schema, as one dict."""

    output: Output
    # The names of the arguments that its schema has.
    declared: Collection[str]
    ignoreExtras: bool = False
    # With a hand-written schema: the parameter that takes all the arguments, and the schema.
    raw: tuple[str, Shape] | None = None

    def prepare(self, arguments: JSON, params: JSON, ignoreExtras: bool) -> dict[str, Any]:
        if _HOSTS_OWN in arguments and _HOSTS_OWN not in self.declared:
            arguments = {name: value for name, value in arguments.items() if name != _HOSTS_OWN}
        if self.raw is None:
            return self.parameters.loadMembers(arguments, ignoreExtras or self.ignoreExtras)
        parameter, shape = self.raw
        return {parameter: shape.load(arguments)}

    def present(self, value: Any, target: str) -> JSON:
        return self.output.present(toolValue(value, self.output.schema))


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
    view = options.get("view")
    if view is not None and not isinstance(view, Attachment):
        raise TypeError(f'{label}: view must be a View, as in view=View(Path("page.html"))')
    inputSchema, inputFields = _input(signature, options, label)
    if "outputSchema" in options:
        from .._schema.handwritten import handwrittenObject

        with signature.blame("outputSchema"):
            output: Output = StructuredOutput(handwrittenObject(options["outputSchema"]))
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
    invoker = ToolInvoker(output=output, declared=inputSchema.get("properties", ()), **inputFields)
    tool = Tool(
        key=name,
        replay=bool(options.get("replay")),
        invoker=invoker,
        mirrors=mirrored,
        extensionOptions=present(task=task),
        **common,
    )
    return tool if view is None else view._attachedTo(tool)


def _input(signature: Signature, options: ToolOptions, label: str) -> tuple[JSON, dict[str, Any]]:
    if "inputSchema" in options:
        from .._schema.handwritten import HandwrittenInput, handwrittenObject

        if len(signature.names) != 1:
            raise TypeError(f"{label}: with inputSchema it must take one dict of all the arguments")
        with signature.blame("inputSchema"):
            shape = handwrittenObject(options["inputSchema"], HandwrittenInput)
        fields = {"parameters": Record([]), "raw": (signature.names[0], shape)}
        return publish(shape, output=False), fields
    parameters = signature.parameters()
    schema = publish(parameters, output=False)
    ignoreExtras = options.get("ignoreExtras", False)
    if ignoreExtras:
        del schema["additionalProperties"]
    return schema, {"parameters": parameters, "ignoreExtras": ignoreExtras}
