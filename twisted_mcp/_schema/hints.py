"""Evaluating postponed annotations."""

import builtins
import inspect
import sys
import typing
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from .shape import Unsupported


def resolve(annotation: Any, owner: Any) -> Any:
    """An annotation of `owner`, a function or a class, with every quoted name looked up."""
    if isinstance(annotation, type) and not typing.get_args(annotation):
        return annotation
    module = getattr(owner, "__globals__", None)
    if module is None:
        module = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__dict__", {})
    # A class, since only there may an annotation be `Final`.
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    try:
        return typing.get_type_hints(holder, module, _localNames(owner, module), True)["it"]
    except Exception as error:
        raise _unevaluated(error) from None


def isAlias(annotation: Any) -> bool:
    """Whether it was made by a `type` statement, or by its equal in typing_extensions."""
    return type(annotation).__name__ == "TypeAliasType"


def aliased(alias: Any) -> Any:
    try:
        return resolve(alias.__value__, alias)
    except NameError as error:
        raise _unevaluated(error) from None


def annotationsOf(owner: Any) -> Mapping[str, Any]:
    """The annotations written on `owner` itself, quoted or not."""
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(owner)


def signatureOf(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def _unevaluated(error: Exception) -> Unsupported:
    return Unsupported(
        f"its annotation cannot be evaluated ({error}); define or import the type "
        "above this point, outside TYPE_CHECKING"
    )


def _localNames(owner: Any, module: dict[str, Any]) -> dict[str, Any]:
    """The names that `owner` can see, besides those of its module."""
    scopes: list[tuple[Mapping[str, Any], bool]] = [
        (frame.f_locals, not frame.f_code.co_flags & inspect.CO_OPTIMIZED)
        for frame in _enclosingFrames(owner, module)
    ]
    if isinstance(owner, type):
        scopes[:0] = [({owner.__name__: owner}, False), (vars(owner), True)]
    names: dict[str, Any] = {}
    for scope, isClassBody in reversed(scopes):
        for name, value in scope.items():
            # A method called `list` or a field called `date` does not hide the type.
            hides = name in names or name in module or hasattr(builtins, name)
            if not (isClassBody and hides) or isinstance(value, type) or typing.get_origin(value):
                names[name] = value
    variables = (*getattr(owner, "__parameters__", ()), *getattr(owner, "__type_params__", ()))
    return names | {each.__name__: each for each in variables}


def _enclosingFrames(owner: Any, module: dict[str, Any]) -> Iterator[FrameType]:
    """The running functions and class bodies that `owner` is written in, innermost first."""
    place = getattr(owner, "__qualname__", "")
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals is module and place.startswith(f"{frame.f_code.co_qualname}."):
            yield frame
        frame = frame.f_back
