"""Prompts."""

from typing import Any

import attrs

from .._schema.compiler import ANYTHING
from .._schema.records import Field
from .._schema.shape import Document, Mismatch
from .._wire.blocks import turns
from .._wire.codec import JSON
from .._wire.messages import PROMPTS_CHANGED, present
from .entry import (
    Entry,
    PromptOptions,
    checkedName,
    checkOptions,
    commonFields,
    completersOf,
)
from .handler import Function
from .invoker import FunctionInvoker
from .portedvalues import promptValue
from .signature import Signature, nameOf


@attrs.frozen(kw_only=True, eq=False)
class Prompt(Entry):
    """An entry that a user picks, and that gives messages to begin a conversation with."""

    kind = "prompts"
    changeNotice = PROMPTS_CHANGED


@attrs.frozen(eq=False)
class PromptInvoker(FunctionInvoker):
    """Gives a function the text of a host's form, and makes messages of what it returns."""

    description: str | None

    def prepare(self, arguments: JSON, params: JSON, ignoreExtras: bool) -> dict[str, Any]:
        # Hosts send an empty string for a field of their form that was left blank.
        fields = self.parameters.fields
        given = {
            name: value
            for name, value in arguments.items()
            if value != "" or name not in fields or fields[name].required
        }
        return self.parameters.loadMembers(given, ignoreExtras)

    def present(self, value: Any, target: str) -> JSON:
        value, description = promptValue(value)
        try:
            messages = ANYTHING.dump(turns(value))
        except TypeError as error:
            raise Mismatch.of(f"must be one message or a list of them: {error}") from None
        return present(description=description or self.description, messages=messages)


def declarePrompt(function: Function, options: PromptOptions) -> Prompt:
    name = options.get("name", nameOf(function))
    label = f'prompt "{name}"'
    signature = Signature(function, label)
    checkOptions(options, PromptOptions, label)
    checkedName(name, label)
    parameters = signature.parameters()
    arguments = [_describe(field) for field in parameters.fields.values()]
    common = commonFields(signature, name, options, arguments=arguments)
    completers = completersOf(options.get("complete", {}), parameters, common["handler"])
    invoker = PromptInvoker(parameters, common["definition"].get("description"))
    return Prompt(key=name, invoker=invoker, completers=completers, **common)


def _describe(field: Field) -> JSON:
    description = field.schema(Document(output=False)).get("description")
    return present(name=field.name, description=description, required=field.required)
