"""The public face of a client."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar, overload

from twisted.internet.defer import Deferred, execute, fail

from .._schema.compiler import ANYTHING
from .._schema.shape import Mismatch
from .._wire.blocks import Embedded, Message
from .._wire.codec import JSON, encode
from .calls.conversion import convert, shapeFor
from .calls.listing import everything
from .calls.rounds import Conversation
from .calls.skills import listedFile, verified
from .calls.subscriptions import ClientSubscriptions, Subscription
from .calls.tools import Tools
from .members import completed, lenient, member
from .session.requests import Reporter
from .session.session import Session
from .values import Notice, Reply, contentsFrom, messagesFrom
from .waiting import Operation

T = TypeVar("T")
Arguments = Mapping[str, Any] | None

# Values of these types are JSON already, and cannot change.
_AS_THEY_ARE = frozenset({str, int, bool})


class Client:
    """A connection to one server, from `spawn` or `connect`. `async with` closes it.

    Cancelling a method's Deferred cancels the request on the server. So does `timeout`, which is
    in seconds: `None` is the client's own, and `math.inf` is no limit.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tools = Tools(session)
        self._subscriptions = ClientSubscriptions(session)

    @property
    def revision(self) -> str:
        """The revision of MCP that is spoken, such as `"2026-07-28"`."""
        return self._session.revision.name

    @property
    def info(self) -> JSON:
        """The server's `name` and `version`, if it gave them."""
        return self._session.info

    @property
    def capabilities(self) -> JSON:
        """What the server says that it offers."""
        return self._session.capabilities

    @property
    def instructions(self) -> str | None:
        """The server's advice to a model."""
        return self._session.instructions

    def tools(self, *, timeout: float | None = None) -> Deferred[list[JSON]]:
        """The definition of every tool, as the server sent it."""
        return self._run("tools/list", timeout, lambda _: Deferred.fromCoroutine(self._tools.all()))

    def resources(self, *, timeout: float | None = None) -> Deferred[list[JSON]]:
        """Every resource that the server lists."""
        return self._list("resources", timeout)

    def templates(self, *, timeout: float | None = None) -> Deferred[list[JSON]]:
        """Every resource template."""
        return self._list("resourceTemplates", timeout)

    def prompts(self, *, timeout: float | None = None) -> Deferred[list[JSON]]:
        """The definition of every prompt."""
        return self._list("prompts", timeout)

    def skills(self, *, timeout: float | None = None) -> Deferred[list[JSON]]:
        """The entry of every skill. None of their files is fetched."""
        return self._list("skills", timeout)

    def readSkill(
        self, skill: JSON, path: str = "SKILL.md", *, timeout: float | None = None
    ) -> Deferred[Embedded]:
        """A file of a skill, once it has been checked against the skill's entry."""

        def read(file: JSON) -> Deferred[Embedded]:
            return self.read(file["uri"], timeout=timeout).addCallback(verified, skill, file)

        return execute(listedFile, skill, path).addCallback(read)

    @overload
    def call(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        returns: None = None,
        progress: Reporter | None = None,
        timeout: float | None = None,
        meta: Arguments = None,
    ) -> Deferred[Reply]: ...
    @overload
    def call(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        returns: type[T],
        progress: Reporter | None = None,
        timeout: float | None = None,
        meta: Arguments = None,
    ) -> Deferred[T]: ...
    @overload
    def call(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        returns: object,
        progress: Reporter | None = None,
        timeout: float | None = None,
        meta: Arguments = None,
    ) -> Deferred[Any]: ...
    def call(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        returns: object = None,
        progress: Reporter | None = None,
        timeout: float | None = None,
        meta: Arguments = None,
    ) -> Deferred[Any]:
        """Call a tool, for its `Reply` or, given `returns`, its value as that type.

        If there is no structured content, `returns` is read from the text, as JSON. Fails with
        `ToolFailed` if the tool reports an error.
        """
        try:
            params = {"name": name, "arguments": _plain(arguments)}
            if meta is not None:
                params["_meta"] = _plain(meta)
            shape = None if returns is None else shapeFor(returns)
        except (TypeError, ValueError):
            return fail()
        report = self._reporter(progress)
        called = self._run(f"tool {name!r}", timeout, self._tools.call, params, report)
        return called if shape is None else called.addCallback(convert, shape, name)

    def read(
        self, uri: str, *, progress: Reporter | None = None, timeout: float | None = None
    ) -> Deferred[list[Embedded]]:
        """What a resource holds: usually one part, whose `data` is text or bytes."""
        asked = self.request("resources/read", {"uri": uri}, progress=progress, timeout=timeout)
        return asked.addCallback(contentsFrom)

    def prompt(
        self,
        name: str,
        arguments: Arguments = None,
        *,
        progress: Reporter | None = None,
        timeout: float | None = None,
    ) -> Deferred[list[Message]]:
        """A prompt's messages. Arguments that are not text are sent as their JSON."""

        def ask(operation: Operation) -> Deferred[JSON]:
            params = {"name": name, "arguments": _texts(arguments)}
            return self._converse(operation, "prompts/get", params, progress)

        return self._run(f"prompt {name!r}", timeout, ask).addCallback(messagesFrom)

    def complete(
        self,
        argument: str,
        typed: str = "",
        *,
        prompt: str | None = None,
        template: str | None = None,
        context: Arguments = None,
        timeout: float | None = None,
    ) -> Deferred[list[str]]:
        """Suggestions for an argument of a prompt or a template. `context` has the others."""

        def ask(operation: Operation) -> Deferred[JSON]:
            if (prompt is None) == (template is None):
                raise TypeError("complete takes either prompt= or template=")
            params: JSON = {"argument": {"name": argument, "value": typed}}
            if prompt is not None:
                params["ref"] = {"type": "ref/prompt", "name": prompt}
            else:
                params["ref"] = {"type": "ref/resource", "uri": template}
            if context:
                params["context"] = {"arguments": _texts(context)}
            return self._session.request("completion/complete", params)

        def values(result: JSON) -> list[str]:
            found = member(completed(result, "completion/complete"), "completion", dict)
            return [str(each) for each in lenient(found, "values", list)]

        return self._run("completion/complete", timeout, ask).addCallback(values)

    def subscribe(
        self,
        callback: Callable[[Notice], object],
        *,
        tools: bool = False,
        prompts: bool = False,
        resources: bool = False,
        uris: str | Iterable[str] = (),
        timeout: float | None = None,
    ) -> Deferred[Subscription]:
        """Be told when the chosen lists change, or the resources at `uris` do.

        Fires once the server has agreed, so no later change is missed.
        """
        chosen = {"tools": tools, "prompts": prompts, "resources": resources}
        lists = [kind for kind in chosen if chosen[kind]]
        watched = [uris] if isinstance(uris, str) else [*uris]
        if not lists and not watched:
            return fail(TypeError("subscribe needs tools=True, prompts=, resources= or uris="))
        return self._run(
            "subscribing", timeout, lambda _: self._subscriptions.open(callback, lists, watched)
        )

    def request(
        self,
        method: str,
        params: Arguments = None,
        *,
        progress: Reporter | None = None,
        timeout: float | None = None,
    ) -> Deferred[JSON]:
        """Any method's result, as JSON. Questions are answered and tasks are followed."""

        def ask(operation: Operation) -> Deferred[JSON]:
            return self._converse(operation, method, _plain(params), progress)

        return self._run(method, timeout, ask)

    def close(self) -> Deferred[None]:
        """Fail what is pending, and disconnect. Fires once a spawned server has ended."""
        return self._session.close()

    def whenClosed(self) -> Deferred[None]:
        """Fires when the client has closed or its server has gone."""
        return self._session.closed.wait()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _run(
        self, label: str, timeout: float | None, work: Callable[..., Deferred[Any]], *arguments: Any
    ) -> Deferred[Any]:
        return self._session.run(label, timeout, work, *arguments)

    def _reporter(self, progress: Reporter | None) -> Reporter | None:
        return progress

    def _converse(
        self, operation: Operation, method: str, params: JSON, progress: Reporter | None
    ) -> Deferred[JSON]:
        report = self._reporter(progress)
        return Conversation(self._session, operation, method, params, report, None).start()

    def _list(self, kind: str, timeout: float | None) -> Deferred[list[JSON]]:
        return self._run(
            f"listing {kind}",
            timeout,
            lambda _: Deferred.fromCoroutine(everything(self._session, kind)),
        )


def sessionOf(client: Client) -> Session:
    return client._session


def _plain(arguments: Arguments) -> JSON:
    """A copy as JSON, so that dates and classes can be passed, and later changes do not show."""
    if type(arguments) is dict:
        for name, value in arguments.items():
            if type(name) is not str or type(value) not in _AS_THEY_ARE:
                break
        else:
            return arguments.copy()
    try:
        plain = {} if arguments is None else ANYTHING.dump(arguments)
    except Mismatch as mismatch:
        raise ValueError(mismatch.explain("argument", "the set of arguments")) from None
    except RecursionError:
        raise ValueError("the arguments hold themselves, or are nested too deeply") from None
    if type(plain) is not dict:
        raise TypeError(f"arguments must be a mapping, not a {type(arguments).__name__}")
    return plain


def _texts(arguments: Arguments) -> dict[str, str]:
    return {
        name: value if type(value) is str else encode(value).decode()
        for name, value in _plain(arguments).items()
        if value is not None
    }
