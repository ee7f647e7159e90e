"""What can be set on a server."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import attrs
from attrs.validators import and_, ge, gt, optional

from .._server.middleware import Middleware
from .._server.sealing import configuredSecrets
from ..interfaces import IBus, IMiddleware, ITaskStore


def _number(settings: object, setting: Any, value: object) -> None:
    if not isinstance(value, int | float):
        raise TypeError(f"{setting.name} must be a number, not {value!r}")


_POSITIVE: Any = and_(_number, gt(0))
_NOT_NEGATIVE: Any = and_(_number, ge(0))


@attrs.define(kw_only=True, slots=False, eq=False)
class Settings:
    name: str | None = None
    version: str | None = None
    instructions: str | None = None
    about: Mapping[str, Any] = attrs.Factory(dict)
    reactor: Any = None
    middleware: Sequence[Middleware | IMiddleware] = attrs.field(default=())
    ignoreExtras: bool = False
    exposeErrors: bool | Collection[type[BaseException]] = attrs.field(default=False)
    logRequests: bool | Literal["arguments"] = False
    trace: Callable[[Literal["in", "out"], bytes], object] | None = None
    secrets: Sequence[str] = attrs.field(factory=configuredSecrets, repr=False)
    tasks: str | os.PathLike[str] | ITaskStore | None = None
    redis: str | None = attrs.field(default=None, repr=False)
    bus: IBus | None = None
    maxLineBytes: int = attrs.field(default=16 * 2**20, validator=_POSITIVE)
    maxConcurrent: int = attrs.field(default=4096, validator=_POSITIVE)
    maxPerClient: int = attrs.field(default=1024, validator=_POSITIVE)
    maxQueued: int = attrs.field(default=16384, validator=_NOT_NEGATIVE)
    maxPendingBytes: int = attrs.field(default=128 * 2**20, validator=_POSITIVE)
    maxThreads: int = attrs.field(default=32, validator=_POSITIVE)
    maxConnections: int = attrs.field(default=10_000, validator=_POSITIVE)
    maxSubscriptions: int = attrs.field(default=10_000, validator=_POSITIVE)
    maxSessions: int = attrs.field(default=2000, validator=_POSITIVE)
    maxTasks: int = attrs.field(default=10_000, validator=_POSITIVE)
    maxTaskBytes: int = attrs.field(default=4 * 2**20, validator=_POSITIVE)
    maxRounds: int = attrs.field(default=10, validator=_POSITIVE)
    pageSize: int = attrs.field(default=1000, validator=_POSITIVE)
    questionTimeout: float = attrs.field(default=3600.0, validator=_POSITIVE)
    taskLifetime: float = attrs.field(default=24 * 3600.0, validator=_POSITIVE)
    requestTimeout: float = attrs.field(default=30.0, validator=_POSITIVE)
    drainTimeout: float = attrs.field(default=30.0, validator=_NOT_NEGATIVE)
    idleExit: float | None = attrs.field(default=None, validator=optional(_POSITIVE))
    mayExit: Callable[[], Any] | None = None

    @middleware.validator
    def _checkMiddleware(self, attribute: object, value: object) -> None:
        if not isinstance(value, Sequence) or not all(
            callable(each) and not isinstance(each, type) for each in value
        ):
            raise TypeError(
                "middleware must be a list of functions or instances, as in [RateLimit(10)]"
            )

    @exposeErrors.validator
    def _checkExposed(self, attribute: object, value: object) -> None:
        if not isinstance(value, bool | Collection):
            raise TypeError("exposeErrors must be True, False or a list of exception classes")

    @secrets.validator
    def _checkSecrets(self, attribute: object, value: Sequence[str]) -> None:
        if isinstance(value, str) or not all(value):
            raise ValueError("secrets must be a list of strings, none of them empty")
