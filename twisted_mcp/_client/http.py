"""Streamable HTTP, in both eras."""

from collections.abc import Coroutine, Mapping
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred, DeferredSemaphore, succeed
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from .._wire.codec import JSON, decode, encode
from .._wire.errors import ProtocolError
from .._wire.events import EventParser, EventTooLong
from .._wire.headers import encodeValue
from .._wire.messages import TARGETS
from .errors import BadReply, Disconnected, HTTPFailure, errorFrom, tooLong
from .fetching import MAX_CONNECTIONS, Fetcher, header
from .opening import handshake
from .session import Session
from .values import lenient
from .waiting import Event, atMost, ignore, together

# What cancellations and the end of a session get when the client closes.
GRACE_SECONDS = 2.0
# In seconds: the wait before a stream is resumed if the server names none, and its bounds.
_RETRY, _QUICKEST_RETRY, _SLOWEST_RETRY = 1.0, 0.02, 30.0
# Some servers hold back the head of a stream until its first event.
_HEAD_SECONDS = 1.0
_MAX_POSTS = 16
_MAX_UNSENT_ANSWERS = 1024
_MAX_ERROR_BYTES = 2**20
_EVENTS = "text/event-stream"
_POST = {"accept": f"application/json, {_EVENTS}", "content-type": "application/json"}
_OPENING = ("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe")


class HTTPLink:
    hasHeaders = True

    def __init__(self, session: Session, fetcher: Fetcher) -> None:
        self._session = session
        self._reactor = session.reactor
        self._fetcher = fetcher
        self._limit = session.settings.maxMessageBytes
        self._sessionId = ""
        self._requests: dict[int, Deferred[None]] = {}
        self._posts: dict[Deferred[None], Event[None]] = {}
        # Apart, so that an answer or a cancellation never queues behind the calls that need it.
        self._requestSlots = DeferredSemaphore(MAX_CONNECTIONS)
        self._postSlots = DeferredSemaphore(_MAX_POSTS)
        self._listening: Deferred[None] | None = None
        self._heard: Event[None] = Event()
        self._renewal: Event[None] | None = None
        self._closed: Event[None] | None = None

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
            response = await self._post(message, body, {})
            if response.code >= 300:
                raise await self._failure(response, None)
            await self._fetcher.stream(response, ignore)

        def ended(outcome: Any) -> None:
            self._posts.pop(work).fire(outcome)

        work = self._postSlots.run(lambda: Deferred.fromCoroutine(deliver()))
        work.addTimeout(min(self._session.settings.timeout, _SLOWEST_RETRY), self._reactor)
        sent = self._posts[work] = Event()
        work.addBoth(ended)
        return sent.wait()

    def abandon(self, id: int) -> bool:
        if id in self._requests:
            self._requests[id].cancel()
        return self._session.revision.stateless

    def listen(self) -> Deferred[None]:
        if self._listening is None and self._closed is None:
            self._heard = Event()
            self._listening = Deferred.fromCoroutine(self._listen(self._heard))
            self._listening.addErrback(ignore)
        return atMost(self._reactor, _HEAD_SECONDS, self._heard.wait())

    def close(self) -> Deferred[None]:
        if self._closed is None:
            self._closed = Event()
            Deferred.fromCoroutine(self._close()).addBoth(self._closed.fire)
        return self._closed.wait()

    def _encode(self, message: JSON) -> bytes:
        body = encode(message)
        if (trace := self._session.settings.trace) is not None:
            trace("out", body)
        return body

    def _decode(self, data: bytes) -> Any:
        if (trace := self._session.settings.trace) is not None:
            trace("in", data)
        try:
            return decode(data)
        except ProtocolError as error:
            raise BadReply(f"in the server's reply, {error.message}") from None

    def _headers(self) -> dict[str, Any]:
        headers = {"mcp-protocol-version": self._session.revision.name}
        return headers | {"mcp-session-id": self._sessionId} if self._sessionId else headers

    def _opens(self, message: JSON) -> bool:
        return message.get("method") in _OPENING

    def _post(
        self, message: JSON, body: bytes, mirrored: Mapping[str, str]
    ) -> Coroutine[Any, Any, Any]:
        method = message.get("method")
        headers = _POST | ({} if method == "initialize" else self._headers())
        if method is not None and self._session.revision.stateless:
            headers["mcp-method"] = encodeValue(method)
            if (target := message["params"].get(TARGETS.get(method))) is not None:
                headers["mcp-name"] = encodeValue(target)
            headers |= mirrored
        return self._fetcher.fetch(b"POST", headers, body)

    async def _exchange(self, message: JSON, body: bytes, mirrored: Mapping[str, str]) -> None:
        id, session = message["id"], self._session
        if self._renewal is not None and not self._opens(message):
            await self._renewal.wait()
        used = self._sessionId
        response = await self._post(message, body, mirrored)
        if response.code == 404 and used and not (self._renewal and self._opens(message)):
            # The server has forgotten us, and so has not run the request.
            await self._failure(response, None)
            await self._renew(used)
            response = await self._post(message, body, mirrored)
        kind = _typeOf(response)
        if response.code >= 300 or kind not in (_EVENTS, "application/json"):
            raise await self._failure(response, id)
        if message["method"] == "initialize":
            self._sessionId = header(response, "mcp-session-id")
        if kind == _EVENTS:
            await self._follow(response, id)
        else:
            session.receive(self._decode(await self._fetcher.read(response, self._limit)))

    async def _follow(self, response: Any, id: int) -> None:
        """Read a request's stream, resuming it until the reply has come."""
        session, parser = self._session, EventParser(self._limit)
        while True:
            cause = Disconnected("the server ended its stream before it had replied")
            try:
                await self._readEvents(response, parser, id)
            except Disconnected as error:
                cause = error
            if id not in session.pending:
                return
            if session.revision.stateless or not parser.lastId:
                raise cause
            await deferLater(self._reactor, _delay(parser))
            parser = EventParser(self._limit, parser.lastId, parser.retry)
            response = await self._get(parser)

    async def _readEvents(self, response: Any, parser: EventParser, id: int | None) -> None:
        lingering: list[Any] = []

        def consume(data: bytes) -> None:
            try:
                for name, event in parser.feed(data):
                    if name == b"message" and not event.isspace():
                        self._session.receive(self._decode(event))
            except EventTooLong:
                raise tooLong(self._limit) from None
            if id is not None and id not in self._session.pending and not lingering:
                # A stream that ends by itself leaves its connection fit for the next request.
                lingering.append(self._reactor.callLater(GRACE_SECONDS, self.abandon, id))

        try:
            await self._fetcher.stream(response, consume)
        finally:
            for timer in lingering:
                if timer.active():
                    timer.cancel()

    async def _get(self, parser: EventParser) -> Any:
        headers = self._headers() | {"accept": _EVENTS}
        if parser.lastId:
            headers["last-event-id"] = parser.lastId
        response = await self._fetcher.fetch(b"GET", headers, None)
        if response.code != 200 or _typeOf(response) != _EVENTS:
            await self._fetcher.read(response, _MAX_ERROR_BYTES)
            raise self._fetcher.refusal(response, "")
        return response

    async def _listen(self, heard: Event[None]) -> None:
        """Keep open the stream of what belongs to no request, if the server has one."""
        parser, failures, hasWorked = EventParser(self._limit), 0, False
        while True:
            used = self._sessionId
            try:
                response = await self._get(parser)
                failures, hasWorked = 0, True
                heard.fire(None)
                await self._readEvents(response, parser, None)
            except HTTPFailure as error:
                heard.fire(None)
                if error.status == 404 and used and hasWorked:
                    self._renew(used).addErrback(ignore)
                if error.status not in (409, 429) and (error.status or 0) < 500:
                    if not parser.lastId:
                        return
                    parser.lastId = b""
                failures += 1
            except (Disconnected, BadReply):
                heard.fire(None)
                failures += 1
                parser.lastId = parser.lastId if failures < 3 else b""
            backoff = min(_RETRY * 2 ** min(failures - 1, 10), _SLOWEST_RETRY) if failures else 0
            await deferLater(self._reactor, max(_delay(parser), backoff))
            parser = EventParser(self._limit, parser.lastId, parser.retry)

    def _renew(self, expired: str) -> Deferred[None]:
        """Open a new session in place of `expired`, once for all who find it gone."""
        if self._renewal is not None:
            return self._renewal.wait()
        if expired != self._sessionId:
            return succeed(None)
        session = self._session
        renewal = self._renewal = Event()

        async def renew() -> None:
            # Out of the stack of the stream that may have asked for this, and is to be cancelled.
            await deferLater(self._reactor, 0)
            await handshake(session, session.revision)
            if self._listening is not None:
                self._stopListening()
                await self.listen()
            await together(restore() for restore in session.restorers)

        def ended(outcome: Any) -> None:
            self._renewal = None
            renewal.fire(outcome)

        work = session.run("opening a new session", None, lambda _: Deferred.fromCoroutine(renew()))
        work.addBoth(ended)
        return renewal.wait()

    def _stopListening(self) -> None:
        listening, self._listening = self._listening, None
        if listening is not None:
            listening.cancel()

    async def _failure(self, response: Any, id: int | None) -> Exception:
        """What an HTTP response means that is not the expected kind."""
        detail, reply = "", None
        with suppress(BadReply, Disconnected):
            body = await self._fetcher.read(response, _MAX_ERROR_BYTES)
            detail = " ".join(body[:1000].decode(errors="replace").split())
            reply = self._decode(body)
        if type(reply) is dict and type(reply.get("error")) is dict:
            detail = lenient(reply["error"], "message", str)
            isOurs = id is not None and (reply.get("id") == id or response.code == 400)
            if isOurs and response.code != 401 and "code" in reply["error"]:
                return errorFrom(reply["error"])
        return self._fetcher.refusal(response, detail)

    async def _close(self) -> None:
        # Out of the stack of whichever response led here, so that it can be cancelled.
        await deferLater(self._reactor, 0)
        self._stopListening()
        for work in reversed(list(self._requests.values())):
            work.cancel()
        await atMost(self._reactor, GRACE_SECONDS, Deferred.fromCoroutine(self._takeLeave()))
        for work in reversed(list(self._posts)):
            work.cancel()
        await deferLater(self._reactor, 0)
        await atMost(self._reactor, GRACE_SECONDS, self._fetcher.close())

    async def _takeLeave(self) -> None:
        for sent in list(self._posts.values()):
            with suppress(Disconnected, ProtocolError):
                await sent.wait()
        if self._sessionId:
            response = await self._fetcher.fetch(b"DELETE", self._headers(), None)
            await self._fetcher.stream(response, ignore)


def _typeOf(response: Any) -> str:
    return header(response, "content-type").partition(";")[0].strip().lower()


def _delay(parser: EventParser) -> float:
    return _RETRY if parser.retry is None else max(parser.retry, _QUICKEST_RETRY)
