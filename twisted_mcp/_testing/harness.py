"""What the kit adds to a server under test."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._client.errors import ToolFailed
from .._server.dispatcher import Core
from .._server.exchange import Exchange, Outcome
from .._server.methods import Method
from .._toolset.notices import Notice
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .pipe import Pump

_REFERENCE = re.compile(r"\b[0-9a-f]{8}\b")
_MAX_FAILURES = 1000


class Harness:
    """Has the server finish requests and deliver notices inside the pump's hold.

    That is what lets a test fire a tool's Deferred and find the next call answered too.
    """

    def __init__(self, core: Core) -> None:
        self.pump = Pump(core.reactor)
        self._failures: dict[str, Failure] = {}
        self._dispatch, self._deliver = core.dispatch, core.hub.deliver
        core.dispatch = self._dispatchHeld  # type: ignore[method-assign]
        core.hub.deliver = self._deliverHeld  # type: ignore[method-assign]

    @classmethod
    def of(cls, core: Core) -> "Harness":
        installed = getattr(core.dispatch, "__self__", None)
        return installed if isinstance(installed, cls) else cls(core)

    def keep(self, failure: Failure, reference: str) -> None:
        if len(self._failures) >= _MAX_FAILURES:
            del self._failures[next(iter(self._failures))]
        self._failures[reference] = failure

    def unmasked(self, failure: Failure) -> Failure:
        """The exception behind an error that only refers to it."""
        if failure.check(ToolFailed, ProtocolError):
            for reference in _REFERENCE.findall(str(failure.value)):
                if reference in self._failures:
                    return self._failures.pop(reference)
        return failure

    def _deliverHeld(self, notice: Notice) -> None:
        with self.pump.holding():
            self._deliver(notice)

    def _dispatchHeld(self, exchange: Exchange, methods: Mapping[str, Method]) -> Outcome:
        work = self._dispatch(exchange, methods)
        if isinstance(work, dict):
            return work
        held: Deferred[JSON] = Deferred(lambda _: work.cancel())

        def finish(outcome: Any) -> None:
            if held.called:
                return
            # One that is settled was cancelled, by a server that is still on the stack.
            with nullcontext() if exchange.settled else self.pump.holding():
                held.callback(outcome)

        work.addBoth(finish)
        return held
