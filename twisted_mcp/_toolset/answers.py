"""Reading a client's answer to each kind of question. A bad one raises `Mismatch`."""

from typing import TYPE_CHECKING, Any

from .._platform.filenames import withPlainDrive
from .._schema.scalars import SCALARS
from .._schema.shape import Mismatch
from .._wire.codec import JSON
from .._wire.errors import INVALID_PARAMS, ProtocolError
from .errors import Unanswered

if TYPE_CHECKING:
    from .._schema.forms import Form

# The one member of an answer that stands in for none, holding the reason.
NO_ANSWER = "unanswered"


class Unconfirmed(Mismatch):
    """A confirmation was accepted with neither a yes nor a no."""


def accepted(answer: JSON) -> JSON:
    action, content = answer.get("action"), answer.get("content") or {}
    if action == "decline":
        raise Unanswered("decline", "the user declined")
    if action == "cancel":
        raise Unanswered("cancel", "the user dismissed the question")
    if action != "accept" or not isinstance(content, dict):
        raise Mismatch.of("must have an action, and an object as its content")
    return content


def filledIn(form: "Form", answer: JSON) -> Any:
    """What the user gave. An acceptance with nothing in it never stands for a yes."""
    content = accepted(answer)
    if form.isConfirmation:
        if content.get("value") in (None, ""):
            raise Unconfirmed.of("was accepted without a yes")
        if not SCALARS[bool].load(content["value"]):
            raise Unanswered("decline", "the user declined")
    loaded = form.load(content)
    if not form.isConfirmation and all(value in (None, "") for value in content.values()):
        for name, field in form.schema["properties"].items():
            # The schema does not show a default that a factory gives.
            isYes = field.get("default") is True or getattr(loaded, name, None) is True
            if isYes and name not in form.schema.get("required", ()):
                raise Unanswered("cancel", f'the form came back empty, with no yes to "{name}"')
    return loaded


def agreed(answer: JSON) -> bool:
    accepted(answer)
    return True


def sampled(answer: JSON) -> JSON:
    if not isinstance(answer.get("content"), dict | list):
        raise Mismatch.of("must have content")
    return answer


def rootsOf(answer: JSON) -> list[JSON]:
    roots = answer.get("roots")
    if isinstance(roots, list) and all(
        isinstance(root, dict) and isinstance(root.get("uri"), str) for root in roots
    ):
        return [root | {"uri": withPlainDrive(root["uri"])} for root in roots]
    raise Mismatch.of("must have a list of roots, each with a uri")


def badAnswer(method: str, mismatch: Mismatch) -> ProtocolError:
    problem = mismatch.explain("field", "it")
    return ProtocolError(INVALID_PARAMS, f"bad answer to {method}: {problem}")
