"""Keeping a handshake-era session whole while a balancer spreads its requests over processes."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

from .._handshake.batch import MAX_BATCH
from .._server.dispatcher import Core
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import CANCELLED, Kind, classify, idOf, isId
from .._wire.revisions import REVISIONS
from .request import HTTPError, HTTPRequest, unavailable
from .responses import EventResponse
from .sessions import HOME, IDLE_SECONDS, Sessions, WebSession

POLL_SECONDS = 0.25
# What one answer to a poll carries, unless a single event is longer.
PORTION_BYTES = 2**20
_LOST = "that stream is no longer kept; send the request again"


class SessionReplication:
    """With no bus, everything here does nothing."""

    def __init__(self, core: Core, sessions: Sessions) -> None:
        self._core = core
        self._sessions = sessions
        self._cluster = core.cluster
        # The sessions whose GET stream was last opened here.
        self._listeners: WeakSet[WebSession] = WeakSet()
        self._reminder: Any = None
        core.lifecycle.observers["closed"].append(self._stopReminding)
        self._cluster.on("joined", lambda event: self._remind())
        self._cluster.on("session.message", self._heardMessage)
        self._cluster.on("session.change", self._heardChange)
        self._cluster.on("session.listening", self._heardListening)
        self._cluster.on("session.unheard", self._heardUnheard)
        self._cluster.on("session.events", self._heardResume)
        self._cluster.on("session.ended", lambda event: sessions.end(event["session"]))

    def adopt(self, web: WebSession) -> None:
        if self._cluster.isShared:
            web.session.handshake.onChange = partial(self._share, web)

    def forward(self, web: WebSession, message: Any) -> Deferred[None] | None:
        """Pass on answers and cancellations that are not for a request of this process."""
        if not self._cluster.isShared:
            return None
        isBatch = type(message) is list and web.revision.batches and len(message) <= MAX_BATCH
        messages = message if isBatch else [message]
        foreign = [each for each in messages if _isForeign(web, each)]
        if not foreign:
            return None
        if any(_kindOf(each) in (Kind.REQUEST, None) for each in messages):
            # The response to this POST is for its requests, so nobody would wait for ours.
            self._cluster.mention("session.message", session=web.name, messages=foreign)
            return None
        return self._cluster.tell("session.message", session=web.name, messages=foreign)

    def listening(self, web: WebSession) -> None:
        """The session's GET stream has been opened here."""
        if self._cluster.isShared and (response := web.stream.response) is not None:
            self._listeners.add(web)
            after = response.request.header(b"Last-Event-Id") or HOME
            self._cluster.mention("session.listening", session=web.name, after=after)
            self._remindLater()

    def ended(self, web: WebSession) -> Deferred[None] | None:
        if not self._cluster.isShared:
            return None
        return self._cluster.tell("session.ended", session=web.name)

    def resume(
        self, request: HTTPRequest, caller: Caller | None, web: WebSession, eventId: str
    ) -> None:
        """Continue a stream that another process has."""
        if not self._cluster.isShared:
            raise HTTPError(400, _LOST)
        response = EventResponse(request, self._core.reactor, caller)
        following = Deferred.fromCoroutine(self._follow(response, web, eventId))
        request.onDisconnect(following.cancel)

    async def _follow(self, response: EventResponse, web: WebSession, eventId: str) -> None:
        refusal: HTTPError | None = HTTPError(400, _LOST)
        try:
            while self._sessions.known.get(web.name) is web and not response.request.over:
                self._sessions.touch(web)
                if not response.congested():
                    found = await self._cluster.ask(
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
                await deferLater(self._core.reactor, POLL_SECONDS)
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

    def _share(self, web: WebSession, change: JSON) -> Deferred[None]:
        return self._cluster.tell("session.change", **_describe(web), change=change)

    def _heardMessage(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            for message in event["messages"]:
                web.session.receive(message, web, 0)

    def _heardChange(self, event: JSON) -> None:
        if self._core.lifecycle.closed and event["session"] not in self._sessions.known:
            return
        named = event["caller"]
        caller = Caller(*named) if named else None
        peer = Peer(REVISIONS[event["revision"]], *event["peer"])
        # The session may have been ended, or this process may be full.
        with suppress(HTTPError, ProtocolError):
            web = self._sessions.get(event["session"], peer, caller, event["address"])
            web.session.handshake.apply(event["change"], web, caller)

    def _heardListening(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            web.elsewhere = True
            web.stream.detach()
            self._handOver(web, event["after"])
            # That process may have forgotten the session.
            self._shareWatched(web)

    def _shareWatched(self, web: WebSession) -> None:
        if uris := web.session.handshake.watched():
            self._cluster.mention("session.change", **_describe(web), change={"watch": uris})

    def _remind(self) -> None:
        """If this process ends, its clients go to others, which may be new or have forgotten."""
        self._stopReminding()
        for web in list(self._listeners):
            if web.stream.isAttached():
                self._shareWatched(web)
                self._remindLater()

    def _remindLater(self) -> None:
        if self._reminder is None:
            self._reminder = self._core.reactor.callLater(IDLE_SECONDS / 2, self._remind)

    def _stopReminding(self) -> None:
        reminder, self._reminder = self._reminder, None
        if reminder is not None and reminder.active():
            reminder.cancel()

    def _handOver(self, web: WebSession, eventId: str) -> None:
        """Pass on what was sent here while the client's GET stream was broken."""
        found = self._sessions.archive.find(web.name, eventId)
        if web in self._listeners:
            self._listeners.discard(web)
            number = found[1] if found and found[0] is web.stream else web.stream.written
            # Notices say only that something changed, so one of each is enough.
            unheard = dict.fromkeys(_dataOf(framed) for _, framed in web.stream.after(number))
            if unheard:
                self._cluster.mention("session.unheard", session=web.name, messages=list(unheard))

    def _heardUnheard(self, event: JSON) -> None:
        if (web := self._sessions.known.get(event["session"])) and web in self._listeners:
            for data in event["messages"]:
                web.stream.send(data.encode())

    def _heardResume(self, event: JSON) -> JSON | None:
        found = self._sessions.archive.find(event["session"], event["after"])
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
    handshake = web.session.handshake
    peer, caller = handshake.peer, handshake.caller
    assert peer is not None
    # A session that watches nothing knows only its caller's name, which decides its limits.
    origin: Any = web.session.origin
    if caller is None and origin[0] == "caller":
        caller = Caller(origin[1])
    return {
        "session": web.name,
        "revision": peer.revision.name,
        "peer": [peer.capabilities, peer.client, peer.logLevel],
        "address": origin if isinstance(origin, str) else "",
        "caller": caller and [caller.name, sorted(caller.scopes)],
    }


def _kindOf(message: Any) -> Kind | None:
    try:
        return classify(message)
    except ProtocolError:
        return None


def _isForeign(web: WebSession, message: Any) -> bool:
    kind = _kindOf(message)
    if kind is Kind.RESPONSE:
        return not web.session.handshake.inquiries.awaits(idOf(message))
    if kind is not Kind.NOTIFICATION or message["method"] != CANCELLED:
        return False
    params = message.get("params")
    id = params.get("requestId") if type(params) is dict else None
    return isId(id) and id not in web.session.pending
