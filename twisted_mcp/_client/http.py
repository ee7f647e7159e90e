"""Streamable HTTP, in both eras.

Each message is a POST. In the handshake era the server also gives a session id, and sends what
belongs to no request on a stream that we open with GET. If it forgets the id, we open a new
session and subscribe again, and the user does not notice.
"""

from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred, DeferredSemaphore, succeed
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from .._async.cancellation import atMost
from .._async.once import Once
from .._wire.codec import JSON, encode
from .._wire.headers import encodeValue
from .._wire.messages import TARGETS
from .errors import BadReply, Disconnected, TimedOut
from .fetching import MAX_CONNECTIONS, Fetcher, header
from .opening import askForLogs, handshake
from .responses import EVENTS, JSON_TYPE, Responses
from .session import Session
from .tasks import TASK_TARGETS
from .waiting import ignore, together

# How long a closing client waits for its cancellations and its DELETE to be taken.
GRACE_SECONDS = 2.0
_POST_SECONDS = 30.0
# How long to wait for a stream's headers, which some servers send only with its first event.
_HEAD_SECONDS = 1.0
_MAX_POSTS = 16
_MAX_UNSENT_ANSWERS = 1024
_POST = {"accept": f"{JSON_TYPE}, {EVENTS}", "content-type": JSON_TYPE}
_TARGETS = TARGETS | TASK_TARGETS
# These are sent in order to renew a session, so they must not wait for the renewal to end.
_OPENING = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")


class HTTPTransport:
    """A session's `Transport` to a URL, and the `StreamObserver` of its GET stream."""

    hasHeaders = True

    def __init__(self, session: Session, fetcher: Fetcher) -> None:
        self._session = session
        self._reactor = session.reactor
        self._fetcher = fetcher
        self._responses = Responses(session, fetcher, self._headers)
        self._sessionId = ""
        self._requests: dict[int, Deferred[None]] = {}
        self._posts: dict[Deferred[None], Once[None]] = {}
        # Two queues, so that an answer or a cancellation never waits behind the calls that need it.
        self._requestSlots = DeferredSemaphore(MAX_CONNECTIONS)
        self._postSlots = DeferredSemaphore(_MAX_POSTS)
        self._listening: Deferred[None] | None = None
        self._listeningSessionId = ""
        self._isCutOff = self._restoring = False
        self._streamTried: Once[None] = Once()
        self._renewal: Once[None] | None = None
        self._closed: Once[None] | None = None

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        id, body = message["id"], self._encode(message)

        def start() -> Deferred[None]:
            return Deferred.fromCoroutine(self._exchange(message, body, headers or {}))

        def ended(outcome: Failure | None) -> None:
            del self._requests[id]
            if outcome is not None:
                self._session.fail(id, outcome)
            elif id in self._session.pending:
                self._session.fail(id, BadReply("the server's HTTP response held no reply"))

        isLasting = message["method"] == "subscriptions/listen"
        work = start() if isLasting or self._opens(message) else self._requestSlots.run(start)
        self._requests[id] = work
        work.addBoth(ended)

    def post(self, message: JSON) -> Deferred[None]:
        if "method" not in message and len(self._posts) >= _MAX_UNSENT_ANSWERS:
            self._session.lost(Disconnected("the server keeps asking, and takes no answers"))
            return succeed(None)
        body = self._encode(message)

        async def deliver() -> None:
            response = await self._post(message, body, {}, mayAsk=False)
            if response.code >= 300:
                raise await self._responses.failure(response, None)
            await self._fetcher.stream(response, ignore)

        def ended(outcome: Any) -> None:
            self._posts.pop(work).fire(outcome)

        work = self._postSlots.run(lambda: Deferred.fromCoroutine(deliver()))
        seconds = min(self._session.settings.timeout, _POST_SECONDS)
        work.addTimeout(seconds, self._reactor, _notTaken)
        sent = self._posts[work] = Once()
        work.addBoth(ended)
        return sent.wait()

    def abandon(self, id: int) -> bool:
        if id in self._requests:
            self._requests[id].cancel()
        return self._session.revision.stateless

    def listen(self) -> Deferred[None]:
        if self._isCutOff:
            # The old stream has given up, or is in a long wait between attempts. Start afresh.
            self._stopListening()
        if self._listening is None and self._closed is None:
            self._streamTried, self._listeningSessionId, self._isCutOff = (
                Once(),
                self._sessionId,
                False,
            )
            self._listening = Deferred.fromCoroutine(
                self._responses.listen(self._streamTried, self)
            )
            self._listening.addErrback(ignore)
        return atMost(self._reactor, _HEAD_SECONDS, self._streamTried.wait())

    def reopened(self) -> None:
        """Subscribe again: a restarted server may accept our id, yet have lost what we asked."""
        self._isCutOff = False
        if not self._restoring:
            self._restoring = True
            Deferred.fromCoroutine(self._restore())

    def forgotten(self) -> None:
        if self._listeningSessionId:
            self._renew(self._listeningSessionId).addErrback(self._notRenewed)

    def cutOff(self, error: object) -> None:
        self._isCutOff = True
        if self._session.ended is None:
            # Later, since a subscriber may subscribe again, which cancels the stream calling us.
            cause = Disconnected(f"notices can no longer be heard: {error}")
            self._reactor.callLater(0, self._session.cutOff, cause)

    def close(self) -> Deferred[None]:
        if self._closed is None:
            self._closed = Once()
            Deferred.fromCoroutine(self._close()).addBoth(self._closed.fire)
        return self._closed.wait()

    def _encode(self, message: JSON) -> bytes:
        body = encode(message)
        self._session.trace("out", body)
        return body

    def _headers(self) -> dict[str, Any]:
        headers = {"mcp-protocol-version": self._session.revision.name}
        return headers | {"mcp-session-id": self._sessionId} if self._sessionId else headers

    def _opens(self, message: JSON) -> bool:
        return message.get("method") in _OPENING

    def _post(
        self, message: JSON, body: bytes, mirrored: Mapping[str, str], mayAsk: bool = True
    ) -> Coroutine[Any, Any, Any]:
        method = message.get("method")
        headers = _POST | ({} if method == "initialize" else self._headers())
        if method is not None and self._session.revision.stateless:
            headers["mcp-method"] = encodeValue(method)
            if (target := message["params"].get(_TARGETS.get(method))) is not None:
                headers["mcp-name"] = encodeValue(target)
            headers |= mirrored
        return self._fetcher.fetch(b"POST", headers, body, mayAsk)

    async def _exchange(self, message: JSON, body: bytes, mirrored: Mapping[str, str]) -> None:
        if self._renewal is not None and not self._opens(message):
            await self._renewal.wait()
        used = self._sessionId
        response = await self._post(message, body, mirrored)
        if response.code == 404 and used and not (self._renewal and self._opens(message)):
            # The server has forgotten us, and so has not run the request.
            await self._responses.failure(response, None)
            await self._renew(used)
            response = await self._post(message, body, mirrored)
        if message["method"] == "initialize" and response.code < 300:
            self._sessionId = header(response, "mcp-session-id")
        await self._responses.read(response, message["id"])

    def _renew(self, expired: str) -> Deferred[None]:
        """Open a new session in place of `expired`, once for all who find it gone."""
        if self._renewal is not None:
            return self._renewal.wait()
        if expired != self._sessionId:
            return succeed(None)
        session = self._session
        renewal = self._renewal = Once()

        async def renew() -> None:
            # The GET stream may be our caller, and cannot be cancelled until it has returned.
            await deferLater(self._reactor, 0)
            await handshake(session, session.revision)
            if self._listening is not None:
                self._stopListening()
                await self.listen()
            await session.resubscribe()

        def ended(outcome: Any) -> None:
            self._renewal = None
            renewal.fire(outcome)

        work = session.run("opening a new session", None, lambda _: Deferred.fromCoroutine(renew()))
        work.addBoth(ended)
        return renewal.wait()

    def _notRenewed(self, failure: Failure) -> None:
        self.cutOff(failure.value)

    async def _restore(self) -> None:
        session = self._session

        def ask(operation: object) -> Deferred[Any]:
            return together([askForLogs(session), session.resubscribe()])

        try:
            await session.run("subscribing again", None, ask)
        except Exception as error:
            self.cutOff(error)
        finally:
            self._restoring = False

    def _stopListening(self) -> None:
        listening, self._listening = self._listening, None
        if listening is not None:
            listening.cancel()

    async def _close(self) -> None:
        # A response's reader may be our caller, and cannot be cancelled until it has returned.
        await deferLater(self._reactor, 0)
        self._stopListening()
        for work in reversed(list(self._requests.values())):
            work.cancel()
        await atMost(self._reactor, GRACE_SECONDS, Deferred.fromCoroutine(self._endSession()))
        for work in reversed(list(self._posts)):
            work.cancel()
        await deferLater(self._reactor, 0)
        await atMost(self._reactor, GRACE_SECONDS, self._fetcher.close())

    async def _endSession(self) -> None:
        """Let the last messages arrive, and then end the session on the server."""
        for sent in list(self._posts.values()):
            with suppress(Disconnected, TimedOut):
                await sent.wait()
        if self._sessionId:
            response = await self._fetcher.fetch(b"DELETE", self._headers(), None)
            await self._fetcher.stream(response, ignore)


def _notTaken(outcome: object, seconds: float) -> None:
    raise TimedOut(f"the server did not take a message in {seconds:g} s")
