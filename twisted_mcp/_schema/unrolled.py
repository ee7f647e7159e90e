"""The functions that load and dump an instance, written out with one step for each field.

They run for every item of a long array, and are twice as quick as a loop over the fields. No text
of the user's goes into their source. A field appears there only by its number: `name0`, `exact0`
and the like are variables in the function's scope.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from math import isfinite
from types import CodeType, FunctionType
from typing import Any

from .scalars import Number
from .shape import REFUSALS, Convert, Mismatch, Shape, notInstance, refusedBy

_LOAD = """
def load(given):
    if type(given) is not dict:
        return otherwise(given)
    absent = 0
    try:
        {steps}
        complete = len(given) + absent == count
    except (KeyError, OverflowError, Mismatch):
        complete = False
    if not complete:
        return otherwise(given)
    try:
        return kind({arguments})
    except REFUSALS as error:
        raise refusedBy(error) from None
"""
_LOAD_REQUIRED = """
        member{n} = given[name{n}]
        if {differs}:
            member{n} = direct{n}[type(member{n})](member{n})
"""
_LOAD_OPTIONAL = """
        if name{n} not in given:
            member{n} = default{n}
            absent += 1
        elif type(member{n} := given[name{n}]) is not exact{n}:
            member{n} = direct{n}[type(member{n})](member{n})
"""
# For a field that cannot be loaded here. If it was sent after all, the count does not add up.
_LOAD_DEFAULT = """
        member{n} = default{n}
        absent += 1
"""

_DUMP = """
def dump(value):
    if not isinstance(value, kind):
        raise notInstance(kind, value)
    try:
        {steps}
        return {{{members}}}
    except AttributeError as error:
        raise Mismatch([((name,), "cannot be read")]) from error
    except Mismatch as mismatch:
        raise Mismatch(mismatch.under(name)) from None
"""
_DUMP_FIELD = """
        name = name{n}
        member{n} = value.attribute{n}
        if {differs}:
            member{n} = dump{n}(member{n})
"""

_HELPERS = {
    "isfinite": isfinite,
    "Mismatch": Mismatch,
    "notInstance": notInstance,
    "REFUSALS": REFUSALS,
    "refusedBy": refusedBy,
}


def instanceLoader(
    kind: type, shapes: Mapping[str, Shape], required: Collection[str], otherwise: Convert
) -> Convert:
    """A function from an object to an instance of `kind`, if every member loads `direct`ly.

    It is a shortcut and never a judge. Whatever needs coercion, holds another shape or is wrong
    goes to `otherwise`.
    """
    defaults = _positionalDefaults(kind, tuple(shapes))
    if defaults is None:
        return otherwise
    scope = _HELPERS | {"kind": kind, "count": len(shapes), "otherwise": otherwise}
    steps = []
    for n, (name, shape) in enumerate(shapes.items()):
        direct = shape.direct
        if name in required and not direct:
            return otherwise
        step = _LOAD_REQUIRED if name in required else _LOAD_OPTIONAL if direct else _LOAD_DEFAULT
        steps.append(step.format(n=n, differs=_differs(shape, n)))
        scope |= {f"name{n}": name, f"exact{n}": shape.exact}
        scope |= {f"direct{n}": direct, f"default{n}": defaults[n]}
    arguments = ", ".join(f"member{n}" for n in range(len(shapes)))
    code = _compiled(_LOAD.format(steps="".join(steps), arguments=arguments))
    # A copy, since Python adapts a code object to the one scope that it sees it run in.
    return FunctionType(code.replace(), scope)


def instanceDumper(
    kind: type, shapes: Mapping[str, Shape], attributes: Mapping[str, str]
) -> Convert:
    """A function from an instance of `kind` to a dict. Both mappings are by the fields' names."""
    scope = _HELPERS | {"kind": kind}
    steps, renamed = [], {}
    for n, (name, shape) in enumerate(shapes.items()):
        steps.append(_DUMP_FIELD.format(n=n, differs=_differs(shape, n)))
        scope |= {f"name{n}": name, f"exact{n}": shape.exact, f"dump{n}": shape.dump}
        renamed[f"attribute{n}"] = str.__str__(attributes[name])
    members = ", ".join(f"name{n}: member{n}" for n in range(len(shapes)))
    code = _compiled(_DUMP.format(steps="".join(steps), members=members))
    # Compiled code keeps the names of attributes in a table, where the real ones are put as data.
    names = tuple(renamed.get(name, name) for name in code.co_names)
    return FunctionType(code.replace(co_names=names), scope)


def _differs(shape: Shape, n: int) -> str:
    """The test for a member that cannot simply be passed on as it is."""
    if type(shape) is Number:
        return f"type(member{n}) is not float or not isfinite(member{n})"
    return f"type(member{n}) is not exact{n}"


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    """The code of the one function that `source` defines."""
    module = compile(source, "<twisted_mcp unrolled>", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))


def _positionalDefaults(kind: Any, names: tuple[str, ...]) -> list[Any] | None:
    """What to pass for each of `names` that is left out, if `kind` takes them all by position.

    This reads the code of `__init__`, since a decorator can give it a signature that is not true.
    """
    initialize = kind.__init__
    if (
        type(kind).__call__ is not type.__call__
        or kind.__new__ is not object.__new__
        or not isinstance(initialize, FunctionType)
        or initialize.__code__.co_varnames[1 : initialize.__code__.co_argcount] != names
    ):
        return None
    defaults = initialize.__defaults__ or ()
    # A field with no default can be left out only if its type allows `None`.
    return [None] * (len(names) - len(defaults)) + list(defaults)
