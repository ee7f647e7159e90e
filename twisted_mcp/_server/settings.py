"""What can be set on a server."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import attrs
from attrs.validators import ge, gt, optional

from ..interfaces import IBus, IMiddleware, ITaskStore
from .middleware import Middleware
from .sealing import configuredSecrets


@attrs.define(kw_only=True, slots=False, eq=False)
class Settings:
    name: str | None = None
    version: str | None = None
    instructions: str | None = None
    about: Mapping[str, Any] = attrs.Factory(dict)
    reactor: Any = None
    middleware: Sequence[Middleware | IMiddleware] = ()
    ignoreExtras: bool = False
    exposeErrors: bool | Collection[type[BaseException]] = attrs.field(default=False)
    logRequests: bool | Literal["arguments"] = False
    trace: Callable[[Literal["in", "out"], bytes], object] | None = None
    secrets: Sequence[str] = attrs.field(factory=configuredSecrets, repr=False)
    tasks: str | os.PathLike[str] | ITaskStore | None = None
    redis: str | None = attrs.field(default=None, repr=False)
    bus: IBus | None = None
    maxLineBytes: int = attrs.field(default=16 * 2**20, validator=gt(0))
    maxConcurrent: int = attrs.field(default=4096, validator=gt(0))
    maxPerClient: int = attrs.field(default=1024, validator=gt(0))
    maxQueued: int = attrs.field(default=16384, validator=ge(0))
    maxPendingBytes: int = attrs.field(default=128 * 2**20, validator=gt(0))
    maxThreads: int = attrs.field(default=32, validator=gt(0))
    maxConnections: int = attrs.field(default=10_000, validator=gt(0))
    maxSubscriptions: int = attrs.field(default=10_000, validator=gt(0))
    maxSessions: int = attrs.field(default=2000, validator=gt(0))
    maxTasks: int = attrs.field(default=10_000, validator=gt(0))
    maxTaskBytes: int = attrs.field(default=4 * 2**20, validator=gt(0))
    maxRounds: int = attrs.field(default=10, validator=gt(0))
    pageSize: int = attrs.field(default=1000, validator=gt(0))
    questionTimeout: float = attrs.field(default=3600.0, validator=gt(0))
    taskLifetime: float = attrs.field(default=24 * 3600.0, validator=gt(0))
    requestTimeout: float = attrs.field(default=30.0, validator=gt(0))
    drainTimeout: float = attrs.field(default=30.0, validator=ge(0))
    idleExit: float | None = attrs.field(default=None, validator=optional(gt(0)))
    mayExit: Callable[[], Any] | None = None

    @exposeErrors.validator
    def _checkExposed(self, attribute: object, value: object) -> None:
        if not isinstance(value, bool | Collection):
            raise TypeError("exposeErrors must be True, False or a list of exception classes")

    @secrets.validator
    def _checkSecrets(self, attribute: object, value: Sequence[str]) -> None:
        if isinstance(value, str) or not all(value):
            raise ValueError("secrets must be a list of strings, none of them empty")
