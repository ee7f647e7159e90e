"""Why a token is not valid here, for the operator. The client is never told."""

from .._async.complaints import Complaints
from .._wire.codec import quoted

_MOST_ITEMS = 10


class Rejected(Exception):
    """Says what was expected of a token, and what came.

    `fault` is a constant, since the rate of the log is bounded for each. `came` may quote a claim,
    through `shown`. It never quotes the token, nor a library's exception, which might.
    """

    def __init__(self, fault: str, expected: str, came: str) -> None:
        super().__init__(fault, expected, came)

    def report(self, complaints: Complaints) -> None:
        fault, expected, came = self.args
        format = f"A token was refused, as {fault}: expected {{expected}}, got {{came}}"
        complaints.warn(format, expected=expected, came=came)


def shown(value: object) -> str:
    """A claim or a setting, short and on one line."""
    if isinstance(value, list | tuple):
        items = [quoted(each, 200) for each in value[:_MOST_ITEMS]]
        return ", ".join(items + ["..."] * (len(value) > _MOST_ITEMS)) or "none"
    return "none" if value is None else quoted(value, 200)
