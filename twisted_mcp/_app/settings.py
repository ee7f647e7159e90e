"""What can be set on a server."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import attrs
from attrs.validators import and_, ge, gt, instance_of, is_callable, optional
from twisted.internet.interfaces import IStreamServerEndpoint

from .._async.providers import ServerEndpointLike
from .._server.dispatch.middleware import Middleware
from .._server.sealing import configuredSecrets
from ..interfaces import (
    BusLike,
    ExtensionLike,
    IExtension,
    IMiddleware,
    TaskStoreLike,
)

if TYPE_CHECKING:
    from .._signin.settings import SignIn


def _number(settings: object, setting: Any, value: object) -> None:
    if not isinstance(value, int | float):
        raise TypeError(f"{setting.name} must be a number, not {value!r}")


def _patterns(settings: object, setting: Any, value: object) -> None:
    isList = isinstance(value, Collection) and not isinstance(value, str)
    if not (isList and all(isinstance(each, str) for each in value)):  # type: ignore[attr-defined]
        raise TypeError(f'{setting.name} must be a list of names of tools, as in ["export_*"]')


_POSITIVE: Any = and_(_number, gt(0))
_NOT_NEGATIVE: Any = and_(_number, ge(0))


# A setting that has `help` has a flag of `twistd mcp` too: its own name, with hyphens.
def _switch(help: str) -> Any:
    return attrs.field(default=False, metadata={"help": help})


def _limit(default: float | None, help: str, validator: Any = _POSITIVE) -> Any:
    return attrs.field(default=default, validator=validator, metadata={"help": help})


@attrs.define(kw_only=True, slots=False, eq=False)
class Settings:
    """The keywords and attributes of a `Server`."""

    name: str | None = None
    version: str | None = None
    instructions: str | None = None
    about: Mapping[str, Any] = attrs.Factory(dict)
    reactor: Any = None
    middleware: Sequence[Middleware | IMiddleware] = attrs.field(default=())
    extensions: Sequence[ExtensionLike] = attrs.field(default=())
    ignoreExtras: bool = _switch("Ignore arguments that a tool does not declare.")
    exposeErrors: bool | Collection[type[BaseException]] = attrs.field(
        default=False,
        metadata={"help": "Show clients the text of every exception, not only of ToolError."},
    )
    stepUp: bool = _switch(
        "List also what a caller lacks the scopes for, so that it can ask for them."
    )
    allowUnauthenticated: bool = _switch("Serve other machines even with no authentication.")
    search: bool = _switch("List only a few tools, with which a model finds and calls the others.")
    keepListed: Collection[str] = attrs.field(default=(), validator=_patterns)
    ranker: Callable[[str, list[dict[str, Any]]], Any] | None = attrs.field(
        default=None, validator=optional(is_callable())
    )
    jobs: Collection[str] = attrs.field(default=(), validator=_patterns)
    maxResultChars: int | None = _limit(
        None,
        "Give a tool's result in parts of at most so many characters.",
        optional(and_(instance_of(int), gt(0))),
    )
    logRequests: bool | Literal["arguments"] = _switch("Log one event for each request.")
    auditLog: str | os.PathLike[str] | None = None
    auditArguments: bool = _switch("Write the arguments of requests to the audit log too.")
    metrics: str | ServerEndpointLike | None = attrs.field(default=None)
    trace: Callable[[Literal["in", "out"], bytes], object] | None = None
    secrets: Sequence[str] = attrs.field(factory=configuredSecrets, repr=False)
    tasks: str | os.PathLike[str] | TaskStoreLike | None = None
    state: str | os.PathLike[str] | None = None
    signIn: "SignIn | None" = attrs.field(default=None)
    redis: str | None = attrs.field(default=None, repr=False)
    bus: BusLike | None = None
    allowUnencrypted: bool = _switch(
        "Send credentials unencrypted to Redis, a proxy or upstreams elsewhere."
    )
    maxLineBytes: int = _limit(16 * 2**20, "The largest message, in bytes.")
    maxConcurrent: int = _limit(4096, "Calls that may run at once; 1 makes them sequential.")
    maxPerClient: int = _limit(1024, "Calls that one client of a listener may run at once.")
    maxQueued: int = _limit(16384, "Calls that may wait for their turn.", _NOT_NEGATIVE)
    maxPendingBytes: int = _limit(128 * 2**20, "Bytes that may be held for all clients together.")
    maxThreads: int = _limit(32, "Threads for blocking handlers.")
    maxConnections: int = _limit(10_000, "Connections that may be open.")
    maxSubscriptions: int = _limit(10_000, "Subscriptions and event streams that may be open.")
    maxSessions: int = _limit(
        2000, "Idle HTTP sessions of the handshake era whose subscriptions are remembered."
    )
    maxTasks: int = _limit(10_000, "Tasks that may be stored.")
    maxTaskBytes: int = _limit(4 * 2**20, "The largest stored task, until it has its result.")
    maxRounds: int = _limit(100, "Rounds of questions that one request may ask.")
    pageSize: int = _limit(1000, "Items in a page of a list.")
    questionTimeout: float = _limit(600.0, "Seconds that a user gets to answer a question.")
    taskLifetime: float = _limit(
        24 * 3600.0, "Seconds from the start of a task until it is forgotten."
    )
    requestTimeout: float = _limit(
        30.0, "Seconds that a client of a listener gets to send a request."
    )
    keepAlive: float = _limit(75.0, "Seconds for which an idle HTTP connection is kept open.")
    drainTimeout: float = _limit(
        30.0, "Seconds that open requests get at the end of input or of a listener.", _NOT_NEGATIVE
    )
    idleExit: float | None = _limit(
        None,
        "Seconds of idleness after which to ask an AnyEvent::MCP multibroker to stop us.",
        optional(_POSITIVE),
    )
    mayExit: Callable[[], Any] | None = None

    @middleware.validator
    def _checkMiddleware(self, attribute: object, value: object) -> None:
        if not isinstance(value, Sequence) or not all(
            callable(each) and not isinstance(each, type) for each in value
        ):
            raise TypeError(
                "middleware must be a list of functions or instances, as in [RateLimit(10)]"
            )

    @extensions.validator
    def _checkExtensions(self, attribute: object, value: object) -> None:
        if not isinstance(value, Sequence) or not all(map(IExtension.providedBy, value)):
            raise TypeError(
                "extensions must be a list of instances, of classes with @implementer(IExtension)"
            )

    @exposeErrors.validator
    def _checkExposed(self, attribute: object, value: object) -> None:
        if not isinstance(value, bool | Collection):
            raise TypeError("exposeErrors must be True, False or a list of exception classes")

    @metrics.validator
    def _checkMetrics(self, attribute: object, value: object) -> None:
        if not (isinstance(value, str | None) or IStreamServerEndpoint.providedBy(value)):
            raise TypeError(f'metrics must be an endpoint, such as "tcp:9464", not {value!r}')

    @signIn.validator
    def _checkSignIn(self, attribute: object, value: object) -> None:
        if value is not None and not hasattr(value, "allow"):
            raise TypeError('signIn must be a SignIn, as in SignIn("github", ...)')

    @secrets.validator
    def _checkSecrets(self, attribute: object, value: Sequence[str]) -> None:
        if isinstance(value, str) or not all(value):
            raise ValueError("secrets must be a list of strings, none of them empty")
