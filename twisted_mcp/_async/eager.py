"""Running a coroutine that seldom has to wait."""

from collections.abc import Coroutine, Generator
from contextvars import Context, copy_context
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

T = TypeVar("T")


def eagerly(coroutine: Coroutine[Any, Any, T]) -> T | Deferred[T]:
    """Its result if it ends without waiting, and otherwise a Deferred. It may raise.

    `Deferred.fromCoroutine` costs as much as a small call does, even when nothing is awaited.
    """
    context = copy_context()
    try:
        awaited = context.run(coroutine.send, None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    return Deferred.fromCoroutine(_resumed(coroutine, context, awaited))


def _resumed(
    coroutine: Coroutine[Any, Any, Any], context: Context, awaited: Any
) -> Generator[Any, Any, Any]:
    while True:
        step: Any = coroutine.send
        try:
            given = yield awaited
        except BaseException as error:
            step, given = coroutine.throw, error
        try:
            awaited = context.run(step, given)
        except StopIteration as stop:
            return stop.value
