"""Descriptions from docstrings, in epytext, Sphinx, Google or NumPy style."""

import inspect
import re
from typing import Any

import attrs


@attrs.frozen
class Documentation:
    description: str | None
    parameters: dict[str, str] = attrs.Factory(dict)


def document(text: str | None) -> Documentation:
    """Split a docstring into what it says of each parameter, and all the rest."""
    text = inspect.cleandoc(text or "").strip()
    if "\n" not in text and not text.startswith(("@", ":")):
        return Documentation(text or None)
    # Imported late: one-line docstrings, the commonest, do not need it.
    import docstring_parser

    # Epytext's parser passes over `@ivar`, and would fold it into the field before.
    parsed = docstring_parser.parse(re.sub(r"^@[ic]var ", "@param ", text, flags=re.MULTILINE))
    parameters = {
        item.arg_name: " ".join(item.description.split())
        for item in parsed.params
        if item.description
    }
    if not parsed.params:
        return Documentation(text)
    separator = "\n\n" if parsed.blank_after_short_description else "\n"
    sections = [separator.join(filter(None, (parsed.short_description, parsed.long_description)))]
    for item in parsed.meta:
        body = "\n".join(filter(None, (getattr(item, "snippet", None), item.description)))
        if body and not isinstance(item, docstring_parser.DocstringParam):
            heading = item.args[0].replace("_", " ").capitalize()
            if isinstance(item, docstring_parser.DocstringRaises) and item.type_name:
                heading += f" {item.type_name}"
            sections.append(f"{heading}: {body}")
    return Documentation("\n\n".join(filter(None, sections)) or None, parameters)


def attributeDescriptions(kind: Any) -> dict[str, str]:
    """What the docstrings of a class and its bases say of its fields."""
    found: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if base.__module__ not in ("builtins", "typing"):
            found |= document(vars(base).get("__doc__")).parameters
    return found
