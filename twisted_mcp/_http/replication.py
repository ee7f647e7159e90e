"""Keeping a handshake-era session whole while a balancer spreads its requests over processes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from twisted.internet.defer import CancelledError, Deferred

from .._async.timers import Timer, sleep
from .._handshake.batch import MAX_BATCH
from .._server.bus import Bus
from .._server.lifecycle.lifecycle import Lifecycle
from .._server.limits.budget import Holding, noRoom, weightOf
from .._server.parts import Part
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import (
    CANCELLED,
    NOTIFICATION,
    REQUEST,
    RESPONSE,
    cancelledBy,
    idOf,
    isId,
    kindOf,
    notification,
)
from .._wire.revisions import REVISIONS
from .request import HTTPError, HTTPRequest, unavailable
from .responses import EventResponse
from .sessions import HOME, IDLE_SECONDS, Sessions, WebSession

# How often the process that has a resumed stream is asked for its events.
POLL_SECONDS = 0.25
# What one answer to a poll carries, unless a single event is longer.
PORTION_BYTES = 2**20
_UNASKED_BYTES = 2**16
_LONGEST_ID = 1024
_LOST = "that stream is no longer kept, and its call may have run"


def changeSharer(bus: Bus) -> Callable[[WebSession, JSON], Deferred[None]] | None:
    """What tells the other processes of a change to a session, if there are others."""

    def share(web: WebSession, change: JSON) -> Deferred[None]:
        return bus.tell("session.change", web.stream.client, **_describe(web), change=change)

    return share if bus.isShared else None


class SessionReplication(Part):
    """Passes a session's messages to the process that needs them. With no bus it does nothing."""

    label = "the replication of sessions"

    def __init__(self, sessions: Sessions, bus: Bus, lifecycle: Lifecycle, reactor: Any) -> None:
        self._sessions = sessions
        self._bus = bus
        self._lifecycle = lifecycle
        self._reactor = reactor
        # The sessions whose GET stream was last opened here.
        self._listeners: WeakSet[WebSession] = WeakSet()
        self._reminder = Timer(reactor, self._remind)
        self._bus.on("joined", lambda event: self._remind())
        self._bus.on("session.message", self._heardMessage)
        self._bus.on("session.awaits", self._heardAwaits)
        self._bus.on("session.change", self._heardChange)
        self._bus.on("session.listening", self._heardListening)
        self._bus.on("session.unheard", self._heardUnheard)
        self._bus.on("session.events", self._heardResume)
        self._bus.on(
            "session.ended", lambda event: sessions.end(event["session"], event.get("by", ""))
        )

    async def stop(self) -> None:
        self._reminder.cancel()

    def forward(self, web: WebSession, message: Any) -> Deferred[None] | None:
        """Pass on answers and cancellations that are not for a request of this process."""
        if not self._bus.isShared:
            return None
        isBatch = type(message) is list and web.revision.batches and len(message) <= MAX_BATCH
        messages = message if isBatch else [message]
        foreign = [_bare(each) for each in messages if _isForeign(web, each)]
        if not foreign:
            return None
        holding, size = Holding(web.session.requests.share), weightOf(foreign)
        if not holding.account.hasRoom(size):
            raise unavailable(noRoom("a message to another process"))
        holding.resize(size)
        passing = Deferred.fromCoroutine(self._pass(web, foreign, holding))
        if any(kindOf(each) in (REQUEST, None) for each in messages):
            # The response to this POST is for its requests, so nobody would wait for ours.
            passing.addErrback(lambda failure: failure.trap(ProtocolError))
            return None
        return passing

    def listening(self, web: WebSession) -> None:
        """The session's GET stream has been opened here."""
        if self._bus.isShared and (response := web.stream.response) is not None:
            self._listeners.add(web)
            after = response.request.header("last-event-id") or HOME
            self._bus.mention("session.listening", session=web.name, after=after)
            self._reminder.within(IDLE_SECONDS / 2)

    def ended(self, web: WebSession) -> Deferred[None] | None:
        if not self._bus.isShared:
            return None
        return self._bus.tell("session.ended", session=web.name, by=str(web.stream.client))

    def resume(self, request: HTTPRequest, web: WebSession, eventId: str) -> None:
        """Continue a stream that another process has."""
        if not self._bus.isShared:
            raise HTTPError(400, _LOST)
        response = EventResponse(request, self._reactor)
        following = Deferred.fromCoroutine(self._follow(response, web, eventId))
        request.onDisconnect(following.cancel)

    async def _pass(self, web: WebSession, messages: list[JSON], holding: Holding) -> None:
        try:
            # Every process would have to read it, so a large answer goes only if one waits for it.
            ids = list(map(idOf, messages))
            if holding.size <= _UNASKED_BYTES or await self._bus.ask(
                "session.awaits", session=web.name, ids=ids
            ):
                await self._bus.tell(
                    "session.message", web.stream.client, session=web.name, messages=messages
                )
        finally:
            holding.resize(0)

    async def _follow(self, response: EventResponse, web: WebSession, eventId: str) -> None:
        refusal: HTTPError | None = HTTPError(400, _LOST)
        try:
            while self._sessions.known.get(web.name) is web and not response.request.over:
                self._sessions.touch(web)
                if not response.congested():
                    found = await self._bus.ask(
                        "session.events", session=web.name, after=eventId, again=response.started
                    )
                    if found is None:
                        break
                    if found["events"] or not found["finished"]:
                        # Even nothing sends the headers.
                        response.write(found["events"].encode())
                    if found["finished"]:
                        refusal = None
                        break
                    eventId = found["last"]
                await sleep(self._reactor, POLL_SECONDS)
        except ProtocolError as error:
            refusal = unavailable(error)
        except CancelledError:
            return
        if response.started:
            response.finish()
            return
        response.abandon()
        if refusal is None:
            # An empty stream would have the client come back again and again.
            response.request.respond(204)
        else:
            refusal.send(response.request)

    def _heardMessage(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            for message in event["messages"]:
                web.session.receive(message, web, 0)

    def _heardAwaits(self, event: JSON) -> JSON | None:
        web = self._sessions.known.get(event["session"])
        isAwaited = web and any(map(web.session.questions.awaits, event["ids"]))
        return {"awaits": True} if isAwaited else None

    def _heardChange(self, event: JSON) -> None:
        if self._lifecycle.closing.happened and event["session"] not in self._sessions.known:
            return
        named = event["caller"]
        caller = Caller(*named) if named else None
        peer = Peer(REVISIONS[event["revision"]], *event["peer"])
        # The session may have been ended, or this process may be full.
        with suppress(HTTPError, ProtocolError):
            web = self._sessions.get(event["session"], peer, caller, event["address"])
            web.session.apply(event["change"], web, caller)

    def _heardListening(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            web.attachedElsewhere()
            self._handOver(web, event["after"])
            # That process may have forgotten the session.
            self._shareWatched(web)

    def _shareWatched(self, web: WebSession) -> None:
        if uris := web.session.watch.uris():
            self._bus.mention(
                "session.change", web.stream.client, **_describe(web), change={"watch": uris}
            )

    def _remind(self) -> None:
        """Repeat what our sessions watch, for the processes that would take them over from us.

        Those may have started since, or have forgotten an idle session.
        """
        self._reminder.cancel()
        for web in list(self._listeners):
            if web.stream.isAttached():
                self._shareWatched(web)
                self._reminder.within(IDLE_SECONDS / 2)

    def _handOver(self, web: WebSession, eventId: str) -> None:
        """Pass on what was sent here while the client's GET stream was broken."""
        found = self._sessions.buffer.find(web.name, eventId)
        if web in self._listeners:
            self._listeners.discard(web)
            number = found[1] if found and found[0] is web.stream else web.stream.written
            # Notices say only that something changed, so one of each is enough.
            unheard = dict.fromkeys(_dataOf(framed) for _, framed in web.stream.after(number))
            if unheard:
                self._bus.mention("session.unheard", session=web.name, messages=list(unheard))

    def _heardUnheard(self, event: JSON) -> None:
        if (web := self._sessions.known.get(event["session"])) and web in self._listeners:
            for data in event["messages"]:
                web.stream.send(data.encode())

    def _heardResume(self, event: JSON) -> JSON | None:
        found = self._sessions.buffer.find(event["session"], event["after"])
        if found is None:
            return None
        stream, number = found
        if event["again"] and stream.isAttached():
            # The client has come back here since, so that process is writing to nobody.
            return {"events": "", "finished": True}
        stream.detach()
        portion = bytearray()
        for last, framed in stream.after(number):
            if portion and len(portion) + len(framed) > PORTION_BYTES:
                break
            portion += framed
            number = last
        return {
            "events": portion.decode(),
            "last": f"{stream.name}-{number}",
            "finished": stream.finished and not stream.after(number),
        }


def _dataOf(framed: bytes) -> str:
    return framed.partition(b"data: ")[2].strip().decode()


def _describe(web: WebSession) -> JSON:
    peer, caller = web.session.peer, web.session.watch.caller
    assert peer is not None
    # A session that watches nothing knows only its caller's id, which decides its limits.
    origin: Any = web.session.requests.share.client
    if caller is None and origin[0] == "caller":
        caller = Caller(origin[1])
    return {
        "session": web.name,
        "revision": peer.revision.name,
        "peer": [peer.capabilities, peer.client, peer.logLevel],
        "address": origin if isinstance(origin, str) else "",
        "caller": caller and [caller.id, sorted(caller.scopes)],
    }


def _bare(message: JSON) -> JSON:
    """A cancellation without its reason, which may be of any length."""
    if "method" not in message:
        return message
    return notification(CANCELLED, {"requestId": message["params"]["requestId"]})


def _isForeign(web: WebSession, message: Any) -> bool:
    kind = kindOf(message)
    if kind is RESPONSE:
        return _isShort(id := idOf(message)) and not web.session.questions.awaits(id)
    id = cancelledBy(message) if kind is NOTIFICATION else None
    return _isShort(id) and id not in web.session.requests


def _isShort(id: Any) -> bool:
    return isId(id) and (type(id) is not str or len(id) <= _LONGEST_ID)
