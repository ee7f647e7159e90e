"""Reading HTTP responses into a session: JSON bodies, event streams and refusals."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from twisted.internet.defer import Deferred
from twisted.internet.task import deferLater

from ..._async.once import Once
from ..._async.timers import Timer
from ..._fetch.origin import codingOf, header, headersOf
from ..._platform.spool import Gathered
from ..._wire.codec import decode, quoted
from ..._wire.errors import BUSY, RATE_LIMITED, ProtocolError
from ..._wire.messages import RequestId
from ..._wire.remains import Remains
from ..concealing import concealed
from ..departures import Departure
from ..errors import (
    BadReply,
    Disconnected,
    HTTPFailure,
    Unanswerable,
    codeOf,
    errorFrom,
    inDoubt,
    tooLong,
)
from ..retryafter import pauseAfter, retryAfterIn
from ..session import noise
from ..session.envelopes import ourId
from ..session.session import Session
from ..turns import Slots
from .downloads import MAX_LARGE, Download
from .events import EventParser
from .fetching import Fetcher

EVENTS, JSON_TYPE = "text/event-stream", "application/json"
POST_HEADERS = {"accept": f"{JSON_TYPE}, {EVENTS}", "content-type": JSON_TYPE}
# The statuses with which servers refuse a session that they do not know. MCP asks for 404.
FORGOTTEN = (400, 404, 410, 422)

# In seconds: the wait before a stream is resumed if the server names none, and its bounds.
_RETRY, _QUICKEST_RETRY, _SLOWEST_RETRY = 1.0, 0.02, 30.0
# How long a stream may stay open after its reply.
_LINGER_SECONDS = 2.0
# After so many failures to resume, a stream is opened afresh.
_RESUMPTIONS = 3
# After so many failures in a row, which take about 30 s, subscribers are told that it is cut off.
_ATTEMPTS = 6
_MAX_ERROR_BYTES = 2**20
_LATIN = re.compile(r'charset="?(iso-8859-1|latin-?1|windows-1252)\b', re.IGNORECASE)


class OlderTransport(BadReply):
    """A POST was answered with the stream that begins a session of the HTTP+SSE transport."""


class StreamObserver(Protocol):
    """Hears what becomes of the stream that belongs to no request."""

    def reopened(self) -> None:
        """It is open again after a break, in which notices may have been lost."""

    def forgotten(self) -> None:
        """The server no longer knows the session."""

    def cutOff(self, error: Exception) -> None:
        """It has been refused, or has failed many times in a row."""


class Responses:
    """Hands the messages in HTTP responses to a session, and resumes streams that break.

    `headers` gives the HTTP headers that name the revision and the session.
    """

    def __init__(
        self, session: Session, fetcher: Fetcher, headers: Callable[[], dict[str, Any]]
    ) -> None:
        self._session = session
        self._reactor = session.reactor
        self._fetcher = fetcher
        self._headers = headers
        self._limit = session.settings.maxMessageBytes
        self._large = Slots(MAX_LARGE)

    async def read(self, response: Any, id: int, sessionId: str) -> None:
        """Take what was sent in answer to the request `id`, which was made in that session."""
        kind, note = typeOf(response), self._session.departed
        if self._fetcher.isCompressedUnasked(response):
            note(Departure.COMPRESSED, f"Content-Encoding is {quoted(codingOf(response))}")
        if response.code >= 300:
            raise await self.failure(response, id)
        if kind == EVENTS:
            return await self._follow(response, id, sessionId)
        body = await self._body(response, id)
        if kind != JSON_TYPE:
            if not (body.lstrip().startswith(b"{") and b'"jsonrpc"' in body):
                raise self._refusal(response, body, id)
            note(Departure.CONTENT_TYPE, f"it is {quoted(kind)}" if kind else "it has none")
        return self._session.receive(self._decode(body), len(body), id)

    async def failure(self, response: Any, id: RequestId | None) -> Exception:
        """The error for a response that is a refusal, or is not of the expected type.

        If it has the result of the request `id` all the same, the session is given that.
        """
        gathered = Gathered()
        # The stateless revision sends replies under these statuses, of any length.
        limit = max(self._limit if typeOf(response) == JSON_TYPE else 0, _MAX_ERROR_BYTES)
        try:
            with suppress(BadReply, Disconnected):
                await self._gather(response, id if type(id) is int else None, gathered, limit)
            body = bytes(gathered)
        finally:
            gathered.clear()
        remains = Remains(body)
        if type(id) is not int or ourId(remains.id) != id or "result" not in remains.envelope():
            return self._refusal(response, body, id)
        # It has run, so nothing may take this for a refusal.
        with suppress(BadReply):
            self._session.receive(self._decode(body), len(body), id)
        return BadReply(f"the server sent a result with HTTP {response.code}, and it is unreadable")

    async def _body(self, response: Any, id: int) -> bytes:
        body = Gathered()
        try:
            await self._gather(response, id, body, self._limit)
            return bytes(body)
        except Disconnected:
            noise.receiveIfWhole(self._session, body.take(), id)
            raise
        finally:
            body.clear()

    async def _gather(self, response: Any, id: int | None, body: Gathered, limit: int) -> None:
        isBlank = True

        def consume(data: bytes) -> Deferred[None] | None:
            nonlocal isBlank
            body.extend(data)
            if len(body) > limit:
                raise tooLong(limit)
            # Some servers send spaces while they work, to keep the connection open.
            isBlank = isBlank and not data.strip()
            return download.holds(0 if isBlank else len(body))

        with self._download(id) as download:
            await self._fetcher.stream(response, consume)

    def _download(self, id: int | None) -> Download:
        return Download(self._large, self._session.callerOf(id), self._session.transitOf(id))

    def _refusal(self, response: Any, body: bytes, id: RequestId | None) -> Exception:
        conceal = self._session.settings.conceal or (lambda said: said)
        ours = self._fetcher.spellings()
        body = conceal(concealed(body.decode("latin-1"), ours)).encode("latin-1")
        text, reply = _textOf(response, body[:_MAX_ERROR_BYTES]), None
        with suppress(BadReply):
            # Again, since JSON can spell a text in many ways.
            reply = conceal(self._decode(body)) if body else None
        detail, code = reply or " ".join(text.split()), None
        if type(reply) is dict and type(said := reply.get("error")) is dict:
            code = codeOf(said)
            isNamed = id is not None and id in (reply.get("id"), ourId(reply.get("id")))
            mayBeOurs = id is not None and response.code == 400 and code is not None
            if (isNamed or mayBeOurs) and response.code != 401:
                error = errorFrom(said)
                if isinstance(error, ProtocolError) and error.retryAfter is None:
                    error.retryAfter = retryAfterIn(headersOf(response))
                return error
            # Refusals of a session are compared, and their data may differ by a time or an id.
            isBrief = response.code in FORGOTTEN or said.keys() <= {"code", "message"}
            detail = said.get("message", said) if isBrief else said
        failure = self._fetcher.refusal(response, detail, conceal, text)
        failure._isBusy = code in (BUSY, RATE_LIMITED)
        return failure

    async def listen(self, tried: Once[None], observer: StreamObserver) -> None:
        """Keep open the stream of what belongs to no request, if the server has one.

        `tried` is fired once the first attempt has succeeded or failed.
        """
        parser, failures, hasWorked = EventParser(self._limit), 0, False
        while True:
            cause = None
            try:
                sessionId = self._sessionId()
                response = await self._get(parser)
                if hasWorked or failures:
                    observer.reopened()
                failures, hasWorked = 0, True
                tried.fire(None)
                await self._readEvents(response, parser, None, sessionId)
            except (Disconnected, BadReply) as error:
                tried.fire(None)
                failures, cause = failures + 1, error
                status, isFinal = getattr(error, "status", None), _isFinal(error)
                # Any other status than 404 may be about the event from which we resume.
                isGone = status == 404 or (status in FORGOTTEN and not parser.lastId)
                if isGone and hasWorked and self._sessionId():
                    observer.forgotten()
                elif (isFinal and hasWorked and not parser.lastId) or failures == _ATTEMPTS:
                    observer.cutOff(error)
                if isFinal and not parser.lastId:
                    return
                # After a `BadReply`, resuming would bring back what could not be read.
                if isFinal or failures >= _RESUMPTIONS or isinstance(error, BadReply):
                    parser = EventParser(self._limit, b"", parser.retry)
            backoff = min(_RETRY * 2 ** min(failures - 1, 10), _SLOWEST_RETRY) if failures else 0
            await deferLater(self._reactor, pauseAfter(cause, max(_delay(parser), backoff)))
            parser = EventParser(self._limit, parser.lastId, parser.retry)

    async def _follow(self, response: Any, id: int, sessionId: str) -> None:
        """Read a request's stream, resuming it until the reply has come."""
        session, parser = self._session, EventParser(self._limit)
        while True:
            cause = Disconnected("the server ended its stream before it had replied")
            try:
                await self._readEvents(response, parser, id, sessionId)
            except Disconnected as error:
                cause = error
            if id not in session.pending:
                return
            if session.revision.stateless or not parser.lastId:
                raise cause
            parser = EventParser(self._limit, parser.lastId, parser.retry)
            response = await self._resume(parser)

    async def _resume(self, parser: EventParser) -> Any:
        """The server keeps the reply for us, so a failure that may pass is waited out."""
        failures, pause = 0, 0.0
        while True:
            await deferLater(self._reactor, max(_delay(parser), pause))
            try:
                return await self._get(parser)
            except Disconnected as error:
                failures += 1
                pause = pauseAfter(error, _RETRY * failures)
                if _isFinal(error) or failures == _RESUMPTIONS:
                    raise inDoubt(error) from None

    async def _readEvents(
        self, response: Any, parser: EventParser, id: int | None, sessionId: str
    ) -> None:
        session = self._session
        lingering = Timer(self._reactor, lambda: id is None or session.transport.abandon(id))

        def consume(data: bytes) -> Deferred[None] | None:
            for name, event in parser.feed(data):
                if name == b"message":
                    self._eventReceived(event, id, sessionId)
                elif name == b"endpoint" and id is not None and not session.isDescribed:
                    raise OlderTransport("the server speaks only the HTTP+SSE transport")
            if id in session.pending and parser.skipped is not None and parser.skipped.isReply:
                # There is no need to wait for its id.
                raise tooLong(self._limit)
            if not (id is None or id in session.pending or lingering.isSet or isOver):
                # The reply has come. If the stream now ends by itself, its connection is reused.
                lingering.set(_LINGER_SECONDS)
            if not isOver:
                return download.holds(parser.heldBytes)
            parser.end()
            return None

        isOver = False
        try:
            with self._download(id) as download:
                await self._fetcher.stream(response, consume)
        finally:
            # A callback may cancel the call from inside `consume`, which must then set no timer.
            isOver = True
            lingering.cancel()
            if (last := parser.end()) and id in session.pending:
                noise.receiveIfWhole(session, last, id)

    def _eventReceived(self, event: bytes | Remains, id: int | None, sessionId: str) -> None:
        if sessionId != self._sessionId():
            if id is None:
                return
            # A stream that outlives its session can bring a result, but no answer could go back.
            if _isQuestion(event):
                raise Unanswerable()
        noise.receiveEvent(self._session, event, id)

    def _sessionId(self) -> str:
        return str(self._headers().get("mcp-session-id", ""))

    async def _get(self, parser: EventParser) -> Any:
        headers = self._headers() | {"accept": EVENTS}
        if parser.lastId:
            headers["last-event-id"] = parser.lastId
        response = await self._fetcher.fetch(b"GET", headers, None)
        if response.code != 200 or typeOf(response) != EVENTS:
            raise await self.failure(response, None)
        return response

    def _decode(self, data: bytes) -> Any:
        self._session.trace("in", data)
        try:
            return decode(data)
        except ProtocolError as error:
            raise BadReply(f"in the server's reply, {error.message}") from None


def typeOf(response: Any) -> str:
    return header(response, "content-type").partition(";")[0].strip().lower()


def _textOf(response: Any, body: bytes) -> str:
    """Many error pages are labelled Latin-1 whatever they hold, so valid UTF-8 is taken as that."""
    try:
        return body.decode()
    except UnicodeDecodeError:
        isLatin = _LATIN.search(header(response, "content-type"))
        return body.decode("cp1252" if isLatin else "utf-8", "replace")


def _isQuestion(event: bytes | Remains) -> bool:
    remains = event if isinstance(event, Remains) else Remains(event)
    return remains.isCall and remains.id is not None


def _isFinal(error: Exception) -> bool:
    """Whether asking for the same stream again would be of no use."""
    status = error.status if isinstance(error, HTTPFailure) else None
    return status is not None and status < 500 and status not in (409, 429)


def _delay(parser: EventParser) -> float:
    return _RETRY if parser.retry is None else max(parser.retry, _QUICKEST_RETRY)
