"""A client in memory, which records what it is told and answers from a script."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.task import Clock, deferLater
from twisted.python.failure import Failure

from .._app.server import Server, assemblerOf
from .._async.once import Once
from .._client.client import Client
from .._client.session.opening import negotiate
from .._client.session.requests import Reporter
from .._client.session.session import Session
from .._client.settings import Roots, Settings
from .._client.stream.transport import StreamTransport
from .._client.values import Log, Notice, Progress, Question
from .._client.waiting import Operation
from .._server.running.providing import Replacements
from .._toolset.caller import Caller
from .._toolset.handler import Dependency
from .._toolset.interface import ToolsetLike
from .._toolset.providers import dependencyOn
from .._toolset.toolset import Toolset
from .._wire.codec import JSON
from .._wire.errors import INTERNAL_ERROR, ProtocolError
from .._wire.revisions import STATELESS
from .harness import Harness
from .pipe import join

Script = Iterable[Any] | Callable[[Any], object] | None


class _PromptSession(Session):
    """Polls a task without the pauses that would need a test to advance its clock."""

    def pause(self, seconds: float, expectingNews: bool) -> Deferred[None]:
        if expectingNews:
            return succeed(None)
        # In two steps, so that the poll comes after all else that one `advance` brings about.
        return deferLater(self.reactor, seconds).addCallback(lambda _: deferLater(self.reactor, 0))


class MemoryClient(Client):
    """A `Client` of `server`, whose time is that of `clock`.

    `progress`, `logs`, `notices`, `questions` and `samplings` list what it has been sent.
    """

    def __init__(
        self, server: Server, ownsServer: bool, answers: Script, samples: Script, **options: Any
    ) -> None:
        self.server = server
        assembler = assemblerOf(server)
        assembler.include(Harness)
        self.clock: Any = assembler.reactor
        self.progress: list[Progress] = []
        self.logs: list[Log] = []
        self.notices: list[Notice] = []
        self.questions: list[Question] = []
        self.samplings: list[JSON] = []
        self._ownsServer = ownsServer
        self._harness = assembler.part(Harness)
        self._opened: Once[None] = Once()
        self._unscripted: Failure | None = None
        settings = Settings(
            reactor=self.clock,
            elicit=self._scripted("answers", answers, self.questions),
            sample=self._scripted("samples", samples, self.samplings),
            log=self.logs.append,
            logLevel="debug",
            maxMessageBytes=2**62,
            **options,
        )
        super().__init__(_PromptSession(settings, StreamTransport))

    def close(self) -> Deferred[None]:
        """Disconnect. A server that `connect` made is closed too, and runs its shut-down hooks.

        If one of those fails, so does this.
        """
        closed = super().close()
        if self._ownsServer:
            closed.addCallback(lambda _: self.server.close())
            closed.addCallback(lambda _: self._harness.failedStop if self._unmask else None)
        return closed

    def _open(
        self, caller: Caller | None, watch: Iterable[str], replacements: Replacements, unmask: bool
    ) -> None:
        session, assembly = self._session, assemblerOf(self.server).current()
        self._unmask = unmask
        assembly.faults.divert(self._harness.keep if unmask else None)

        async def opening() -> None:
            await negotiate(session, session.settings.revision)
            lists = ("tools", "prompts", "resources")
            await self._subscriptions.open(self.notices.append, lists, [*watch])

        protocol = assembly.memoryProtocol(caller)
        assembly.runner.replaceProviders(protocol.share, replacements)
        join(self._harness.pump, session.transport, protocol)
        Deferred.fromCoroutine(opening()).addBoth(self._opened.fire)

    def _run(
        self, label: str, timeout: float | None, work: Callable[..., Deferred[Any]], *arguments: Any
    ) -> Deferred[Any]:
        def onceOpen(operation: Operation) -> Deferred[Any]:
            return self._opened.wait().addCallback(lambda _: work(operation, *arguments))

        return super()._run(label, timeout, onceOpen).addBoth(self._explained)

    def _reporter(self, progress: Reporter | None) -> Reporter:
        def record(report: Progress) -> None:
            self.progress.append(report)
            self._session.callbacks.inform(progress, report, len(report.message or ""))

        return record

    def _explained(self, outcome: Any) -> Any:
        unscripted, self._unscripted = self._unscripted, None
        if unscripted is not None:
            return unscripted
        isMasked = self._unmask and isinstance(outcome, Failure)
        return self._harness.unmasked(outcome) if isMasked else outcome

    def _scripted(
        self, name: str, script: Script, record: list[Any]
    ) -> Callable[[Any], object] | None:
        if script is None:
            return None
        if isinstance(script, str | dict) or not (callable(script) or isinstance(script, Iterable)):
            raise TypeError(f"{name} must be a list, with one item a question, or a function")
        remaining = iter(() if callable(script) else script)

        def respond(question: Any) -> object:
            record.append(question)
            if callable(script):
                return script(question)
            for response in remaining:
                return response
            self._unscripted = Failure(AssertionError(f"{name}= has nothing left for {question}"))
            raise ProtocolError(INTERNAL_ERROR, "the test has no answer to this")

        return respond


def connect(
    served: Server | Toolset | ToolsetLike | Iterable[Toolset | ToolsetLike],
    *,
    clock: Any = None,
    revision: str = STATELESS.name,
    caller: Caller | str | None = None,
    answers: Script = None,
    samples: Script = None,
    roots: Roots | Callable[[], object] | None = None,
    watch: str | Iterable[str] = (),
    tasks: bool = True,
    declaredExtensions: JSON | None = None,
    timeout: float = inf,
    unmask: bool = True,
    providers: Mapping[Any, Any] | None = None,
    **settings: Any,
) -> MemoryClient:
    """A client of a server, or of toolsets served with `settings`, that is ready for use.

    Both ends keep time by `clock`, which is a new `Clock` unless you give one. The client speaks
    `revision`, and is authenticated as `caller`, which may be just a name.

    `answers` play the user and `samples` the model. They are used up in order, or are functions;
    without them the client cannot be asked. A form that is made from a single type has one field,
    `value`. `watch` has the resources whose changes are recorded. `roots`, `tasks`,
    `declaredExtensions` and `timeout` are as for any client.

    With `unmask`, a call fails with the very exception that its handler raised, where a real client
    gets a reference. `providers` maps a provider to the one that is to take its place in this
    client's calls. What that one returns, such as a mock, is given to the handler as it is.
    """
    replacements = {old: _replacement(new) for old, new in (providers or {}).items()}
    server = _serverFor(served, clock, settings)
    options: JSON = {"revision": revision, "roots": roots, "tasks": tasks, "timeout": timeout}
    options["declaredExtensions"] = declaredExtensions or {}
    client = MemoryClient(server, server is not served, answers, samples, **options)
    client._open(
        Caller(caller) if isinstance(caller, str) else caller,
        [watch] if isinstance(watch, str) else watch,
        replacements,
        unmask,
    )
    return client


def _replacement(provider: Any) -> Dependency:
    if not callable(provider):
        raise TypeError(f"a provider is replaced by a function, such as lambda: {provider!r}")
    return dependencyOn(provider)


def _serverFor(served: Any, reactor: Any, settings: dict[str, Any]) -> Server:
    if "reactor" in settings:
        raise TypeError("give the reactor as clock=, which both the client and the server use")
    if not isinstance(served, Server):
        return Server(served, reactor=reactor or Clock(), **settings)
    if settings:
        raise TypeError(f"{', '.join(settings)} cannot be set on a Server that is already made")
    if served.reactor is None:
        served.reactor = reactor or Clock()
    if reactor is not None and reactor is not assemblerOf(served).reactor:
        raise ValueError("this Server already has another clock; use client.clock, or a new Server")
    return served
