"""What the kit adds to a server under test."""

import re
from contextlib import nullcontext
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._app.assembly import Assembly
from .._async.cancellation import abandonable
from .._client.errors import ToolFailed
from .._server.exchange import Outcome
from .._server.notices import Deliver
from .._server.request import ClientRequest, Handle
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

    def __init__(self, assembly: Assembly) -> None:
        self.pump = Pump(assembly.reactor)
        self._failures: dict[str, Failure] = {}
        assembly.dispatcher.wrap(self._dispatchHeld)
        assembly.notices.wrap(self._deliverHeld)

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

    def _deliverHeld(self, deliver: Deliver, notice: Notice) -> None:
        with self.pump.holding():
            deliver(notice)

    def _dispatchHeld(self, request: ClientRequest, proceed: Handle) -> Outcome:
        work = proceed(request)
        if isinstance(work, dict):
            return work
        held: Deferred[JSON] = Deferred()

        def finish(outcome: Any) -> None:
            # An exchange that is settled is being cancelled, so the server is on the stack.
            with nullcontext() if request.exchange.settled else self.pump.holding():
                held.callback(outcome)

        work.addBoth(finish)
        return abandonable(held, work.cancel)
