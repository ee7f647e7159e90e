"""The requests that a server of the handshake era sends, from their arrival to their answer."""

from collections.abc import Callable
from typing import TypeVar

import attrs
from twisted.internet.defer import CancelledError, Deferred, fail, succeed
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._wire.codec import JSON, encode
from ..._wire.errors import BUSY, INTERNAL_ERROR, INVALID_PARAMS, ProtocolError
from ..._wire.messages import RequestId, errorReply, resultReply
from ..errors import BadReply, Disconnected, Unanswerable
from ..settings import Settings
from ..waiting import Stopwatch
from .answers import MAX_QUESTIONS, answer

_log = Logger("twisted_mcp")

T = TypeVar("T")

# About what it takes to keep a question or an answer, besides its text.
_OVERHEAD_BYTES = 2**12
# As many calls as a server of ours lets wait for answers.
_MAX_OPEN = 4096


@attrs.define(eq=False)
class ServerQuestions:
    """Gives each question one answer, or else an error, so that the call which asked it can end.

    Open questions and unsent answers may hold four of the largest messages. Past that questions
    are refused, and past twice that they are skipped. `during` is the request on whose HTTP
    response one came, if it did, and `giveUp` fails that request.
    """

    _settings: Settings
    _answering: Stopwatch
    _post: Callable[[JSON], Deferred[None]]
    _giveUp: Callable[[int, Exception], object]
    _skipped: Callable[[str], object]
    _open: dict[RequestId, tuple[Deferred[JSON], int | None]] = attrs.Factory(dict)
    _bytes: int = 0
    # Counts the times that all were withdrawn, after which an id may be another question's.
    _epoch: int = 0

    def asked(self, message: JSON, size: int, during: int | None) -> None:
        id = message["id"]
        # The server has forgotten any other with this id, and would take its answer for this one's.
        self.cancel(id)
        if self._bytes >= self._limit():
            self.refuse(id, ProtocolError(BUSY, "too many questions and answers wait"), during)
            return
        work: Deferred[JSON]
        if message["method"] == "ping":
            work = succeed({})
        elif len(self._open) >= _MAX_OPEN:
            work = fail(ProtocolError(BUSY, f"{_MAX_OPEN} questions are already open"))
        elif self._settings.relay is not None:
            work = self._settings.relay.asked(message, during)
        else:
            work = self._answering.time(answer(self._settings, message))
        self._open[id] = work, during
        self._charge(size, work).addBoth(self._answered, id)

    def refuse(self, id: RequestId, error: ProtocolError, during: int | None) -> None:
        if self._bytes < 2 * self._limit():
            self._send(errorReply(id, error), during)
        else:
            self._skipped("a question, as it has not taken the answers to others,")

    def cancel(self, id: RequestId) -> bool:
        """False if it is not open."""
        if id not in self._open:
            return False
        self._open[id][0].cancel()
        return True

    def withdrawAll(self) -> None:
        """The session in which they were asked is over."""
        self._epoch += 1
        for work, during in list(self._open.values()):
            work.cancel()
            if during is not None:
                self._giveUp(during, Unanswerable())

    def _limit(self) -> int:
        # However small a message may be, there is room for the questions of one whole round.
        return 4 * max(self._settings.maxMessageBytes, MAX_QUESTIONS * _OVERHEAD_BYTES)

    def _charge(self, size: int, until: Deferred[T]) -> Deferred[T]:
        def ended(outcome: T) -> T:
            self._bytes -= size + _OVERHEAD_BYTES
            return outcome

        self._bytes += size + _OVERHEAD_BYTES
        return until.addBoth(ended)

    def _answered(self, outcome: JSON | Failure, id: RequestId) -> None:
        _, during = self._open.pop(id)
        if not isinstance(outcome, Failure):
            self._send(resultReply(id, outcome), during)
        elif not outcome.check(CancelledError):
            self._send(errorReply(id, _errorFor(outcome)), during)

    def _send(self, reply: JSON, during: int | None) -> None:
        def notTaken(failure: Failure) -> None:
            isStale = epoch != self._epoch or reply["id"] in self._open
            isStale |= isinstance(failure.value, Unanswerable)
            if "result" in reply and not isStale:
                # It may only have been too long, and the server would wait for it in vain.
                reason = f"the client could not deliver its answer: {failure.value}"
                self._send(errorReply(reply["id"], ProtocolError(INTERNAL_ERROR, reason)), during)
            elif during is not None:
                refused = Disconnected(f"the server did not take an answer: {failure.value}")
                self._giveUp(during, Unanswerable() if isStale else refused)

        epoch = self._epoch
        try:
            size = len(encode(reply))
        except ValueError:
            self._send(errorReply(reply["id"], _errorFor(Failure())), during)
        else:
            self._charge(size, self._post(reply)).addErrback(notTaken)


def _errorFor(failure: Failure) -> ProtocolError:
    if isinstance(failure.value, ProtocolError):
        return failure.value
    if isinstance(failure.value, BadReply):
        return ProtocolError(INVALID_PARAMS, str(failure.value))
    _log.failure("Answering the server's question failed", failure)
    return ProtocolError(INTERNAL_ERROR, "the client failed to answer")
