"""The innermost part of a call: its entry's handler, and the result that is made of it."""

from typing import Any

import msgspec
from twisted.internet.defer import CancelledError
from twisted.python.failure import Failure

from ..._schema.shape import payer
from ..._toolset.entry import Entry, cacheHints
from ..._toolset.errors import ErrorResult
from ..._toolset.registry import Registry
from ..._wire.codec import JSON
from ..requests.endings import Cause
from ..requests.exchange import Outcome
from ..requests.request import ClientRequest
from .results import Results, refuse
from .runner import Runner
from .suspension import SuspendableCall


class EntryRun(msgspec.Struct, eq=False):
    """Runs the handler of `entry` once, with `keywords`, and is the `Judge` of that run.

    `target` is the name or the URI that was asked for. It has a `call` if the entry has wrappers,
    or its handler takes a `Call`.
    """

    runner: Runner
    results: Results
    catalog: Registry
    request: ClientRequest
    entry: Entry
    target: str
    keywords: dict[str, Any] | None
    call: SuspendableCall | None = None

    def proceed(self) -> Outcome:
        """For the innermost wrapper, which may have waited for long."""
        call, entry = self.call, self.entry
        assert call is not None
        if call.cancelled or call.isOver:
            # A wrapper has swallowed the cancellation, or has kept `proceed` past its result.
            raise CancelledError()
        toolset = entry.toolset
        if entry.around and isinstance(toolset, Registry) and not toolset.isWithin(self.catalog):
            # Its shut-down hooks may have run while a wrapper waited.
            reason = f"{entry.handler.label} is no longer served"
            return refuse(entry, call.first.exchange, Cause.BAD_REQUEST, reason)
        if call.hasAsked and call.questions.wereIgnored:
            return self.results.ofIgnoredQuestion(entry, call.first.exchange)
        self.request = call.request
        return call.drive(self.start)

    def start(self) -> Outcome:
        entry, keywords, self.keywords = self.entry, self.keywords, None
        if keywords is None:
            raise RuntimeError("a wrapper may proceed only once")
        try:
            outcome: Outcome = self.runner.run(
                entry.handler, keywords, self.request, entry.toolset, self.call, self
            )
        except BaseException:
            return self.failed(Failure())
        return outcome

    def returned(self, value: Any) -> JSON:
        entry, exchange, call = self.entry, self.request.exchange, self.call
        payer.set(self.request.share.clientKey)
        if call is None or not call.hasAsked:
            result = self.results.ofValue(value, entry, self.target, exchange)
        elif call.questions.wereIgnored:
            # Asking now would make it look as if the answer counted.
            result = self.results.ofIgnoredQuestion(entry, exchange)
        else:
            result = self.results.ofValue(value, entry, self.target, exchange)
            if call.questions.taken and "cacheScope" in result:
                # A cache would give it to a request that has other answers.
                result = result | cacheHints(0, "private")
        if entry.handler.dependencies and result.get("isError"):
            # Its providers must see that it has not succeeded.
            raise ErrorResult(result)
        return result

    def failed(self, failure: Failure) -> JSON:
        return self.results.ofFailure(failure, self.entry, self.request.exchange)
