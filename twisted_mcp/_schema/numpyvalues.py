"""numpy's values, which are known by their package so that it is never imported."""

from typing import Any


def isNumpy(kind: type) -> bool:
    return any(base.__module__ == "numpy" for base in kind.__mro__) and hasattr(kind, "tolist")


def plain(value: Any) -> Any:
    """The Python value of a numpy scalar or array, and any other value as it is."""
    if not isNumpy(type(value)):
        return value
    if value.dtype.kind in "mM" and value.dtype.str.endswith(("ns]", "ps]")):
        # A time that is finer than Python's would come out as a bare integer.
        value = value.astype(f"{value.dtype.kind}8[us]")
    return value.tolist()
