"""Evaluating postponed annotations."""

import inspect
import sys
import typing
from collections.abc import Mapping
from types import FrameType, SimpleNamespace
from typing import Any

from .shape import Unsupported

_PACKAGE = __name__.partition(".")[0] + "._"


def resolve(annotation: Any, owner: Any) -> Any:
    """An annotation of `owner`, a function or a class, with every quoted name looked up."""
    module = getattr(owner, "__globals__", None)
    if module is None:
        module = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__dict__", {})
    scope = {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
    if isinstance(owner, type):
        scope |= {name: value for name, value in vars(owner).items() if isinstance(value, type)}
        scope[owner.__name__] = owner
    try:
        try:
            return _evaluate(annotation, module, scope)
        except NameError:
            return _evaluate(annotation, module, _enclosingNames(module) | scope)
    except Exception as error:
        raise Unsupported(
            f"its annotation cannot be evaluated ({error}); define or import the type "
            "above this point, outside TYPE_CHECKING"
        ) from None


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


def _evaluate(annotation: Any, module: dict[str, Any], scope: dict[str, Any]) -> Any:
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, module, scope, include_extras=True)["it"]


def _enclosingNames(module: dict[str, Any]) -> dict[str, Any]:
    """The local names of the functions and class bodies of `module` that are running now."""
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals is module and not module.get("__name__", "").startswith(_PACKAGE):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
