"""What a handler can learn about its request, and do while it runs."""

import re
from functools import partial
from math import isfinite
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

from twisted.internet.defer import Deferred

from .._schema.compiler import ANYTHING
from .._wire.codec import JSON, quoted
from .._wire.messages import LOG_LEVELS, present
from .answers import agreed, filledIn, rootsOf, sampled
from .caller import Caller, Peer
from .errors import CannotAsk
from .questions import Questions

if TYPE_CHECKING:
    from .._wire.blocks import Turns

T = TypeVar("T")
Level = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
# A scheme, and then not a port.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+(/|$))\S")


class Context(Protocol):
    """The request behind a `Call`, as the server layer supplies it."""

    caller: Caller | None
    peer: Peer
    meta: JSON
    cancelled: bool

    def progress(self, report: JSON) -> None: ...
    def log(self, entry: JSON) -> None: ...
    def reconnect(self, delay: float) -> None: ...
    def detach(self) -> Deferred[None]: ...

    @property
    def questions(self) -> Questions: ...


class _Sent(Deferred[None]):
    """As near to `None` as something can be that may be awaited."""

    def __init__(self) -> None:
        super().__init__()
        self.callback(None)

    def __bool__(self) -> bool:
        return False


class Call:
    """One request. A handler gets it by having a parameter annotated `Call`.

    Its methods may be used from any thread. A question's Deferred fires when the answer comes.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled or has timed out. A thread should look, and stop."""
        return self._context.cancelled

    @property
    def caller(self) -> Caller | None:
        """Who is calling, or `None` where there is no authentication."""
        return self._context.caller

    @property
    def capabilities(self) -> JSON:
        """The capabilities that the client declared."""
        return self._context.peer.capabilities

    @property
    def client(self) -> JSON:
        """The `name` and `version` that the client gives for itself, if any. Nobody checks them."""
        said = self._context.peer.client
        return said if isinstance(said, dict) else {}

    @property
    def meta(self) -> JSON:
        """The request's `_meta`."""
        return self._context.meta

    def progress(
        self, done: float, total: float | None = None, message: str | None = None
    ) -> Deferred[None]:
        """Report progress, if the client asked for it. Reports that do not advance are dropped.

        There is no need to wait for it, and no harm in that.
        """
        if not isfinite(done) or not isfinite(total or 0):
            raise ValueError("progress must be a finite number")
        if not self._context.cancelled:
            report = present(progress=done, total=total, message=message and str(message))
            self._context.progress(ANYTHING.dump(report))
        return _Sent()

    def log(self, data: Any, level: Level = "info", logger: str | None = None) -> Deferred[None]:
        """Send text or a JSON value to the client's log, if it wants that level.

        There is no need to wait for it, and no harm in that.
        """
        if level not in LOG_LEVELS:
            raise ValueError(f"level must be one of: {', '.join(LOG_LEVELS)}")
        if self._context.peer.wantsLog(level) and not self._context.cancelled:
            self._context.log(present(level=level, logger=logger) | {"data": ANYTHING.dump(data)})
        return _Sent()

    def reconnect(self, delay: float = 1.0) -> None:
        """Free a handshake-era client's HTTP connection; it resumes after `delay` seconds.

        The call goes on. With any other client this does nothing.
        """
        self._context.reconnect(delay)

    def detach(self) -> Deferred[None]:
        """Go on as a task, if the client can follow one.

        It is for a tool that asks its questions before it becomes a task.
        """
        return self._context.detach()

    @overload
    def ask(self, message: str, form: type[T], *, key: str | None = None) -> Deferred[T]: ...
    @overload
    def ask(self, message: str, form: JSON, *, key: str | None = None) -> Deferred[JSON]: ...
    @overload
    def ask(self, message: str, form: None = None, *, key: str | None = None) -> Deferred[bool]: ...
    @overload
    def ask(self, message: str, form: object, *, key: str | None = None) -> Deferred[Any]: ...
    def ask(self, message: str, form: object = None, *, key: str | None = None) -> Deferred[Any]:
        """Ask the user, and get an instance of `form`. Fails with `Unanswered` otherwise.

        `form` is a class with flat fields, the type of one value, a hand-written schema, or
        `None` for a yes or no, where a no fails too. `key` names the question; by default
        its content does.
        """
        from .._schema.forms import formOf

        compiled = formOf(form)
        peer = self._context.peer
        # Declaring no mode at all means forms.
        if peer.declares("elicitation", "url") and not peer.declares("elicitation", "form"):
            return self._cannot("show a form", {"elicitation": {"form": {}}})
        if not peer.declares("elicitation"):
            return self._cannot("show a form", {"elicitation": {}})
        fields = compiled.schema["properties"].values()
        if not peer.revision.richForms and any(field["type"] == "array" for field in fields):
            return self._cannot("show a multiple choice", {"elicitation": {"form": {}}})
        params = {"message": message, "requestedSchema": compiled.schema}
        return self._context.questions.pose(
            "elicitation/create", params, key, partial(filledIn, compiled)
        )

    def visit(self, message: str, url: str, *, key: str | None = None) -> Deferred[bool]:
        """Ask the user to open `url`. Gives `True` when they agree, not when they are done."""
        if not _URL.match(url := str(url).strip()):
            raise ValueError(f"visit needs a whole URL, as in https://..., not {quoted(url)}")
        if not self._context.peer.declares("elicitation", "url"):
            return self._cannot("open a URL", {"elicitation": {"url": {}}})
        params = {"mode": "url", "message": message, "url": url}
        return self._context.questions.pose("elicitation/create", params, key, agreed)

    def sample(
        self, messages: "Turns", maxTokens: int = 1024, *, key: str | None = None, **options: Any
    ) -> Deferred[JSON]:
        """Have the client's model continue `messages`. Gives MCP's `CreateMessageResult`.

        `options` are further parameters of `sampling/createMessage`, such as `systemPrompt`.
        """
        from .._wire.blocks import turns

        peer = self._context.peer
        if not peer.declares("sampling"):
            return self._cannot("sample a model", {"sampling": {}})
        if options.keys() & {"tools", "toolChoice"} and not peer.declares("sampling", "tools"):
            return self._cannot("sample with tools", {"sampling": {"tools": {}}})
        conversation = turns(messages)
        if any(turn["content"]["type"] not in ("text", "image", "audio") for turn in conversation):
            raise TypeError("sampling takes text, images and audio only")
        params = ANYTHING.dump({"messages": conversation, "maxTokens": maxTokens, **options})
        return self._context.questions.pose("sampling/createMessage", params, key, sampled)

    def roots(self, *, key: str | None = None) -> Deferred[list[JSON]]:
        """The client's root folders, each with a `uri` and perhaps a `name`."""
        if not self._context.peer.declares("roots"):
            return self._cannot("list its roots", {"roots": {}})
        return self._context.questions.pose("roots/list", {}, key, rootsOf)

    def _cannot(self, action: str, capabilities: JSON) -> Deferred[Any]:
        error = CannotAsk(capabilities, f"this needs a client that can {action}")
        return self._context.questions.refuse(error)


def contextOf(call: Call) -> Context:
    return call._context
