"""Keeping a handshake-era session whole while a balancer spreads its requests over processes."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater

from ..._server.core import Core
from ..._toolset.caller import Caller, Peer
from ..._wire.codec import JSON
from ..._wire.errors import ProtocolError
from ..._wire.messages import CANCELLED, idOf, isId
from ..._wire.revisions import REVISIONS
from .responses import EventResponse
from .sessions import Sessions, WebSession
from .visit import Refusal, Visit, unavailable

POLL_SECONDS = 0.25
_LOST = "that stream is no longer kept; send the request again"


class Relay:
    """With no bus, everything here does nothing."""

    def __init__(self, core: Core, sessions: Sessions) -> None:
        self._core = core
        self._sessions = sessions
        self._cluster = core.cluster
        self._cluster.on("session.message", self._heardMessage)
        self._cluster.on("session.change", self._heardChange)
        self._cluster.on("session.listening", self._heardListening)
        self._cluster.on("session.events", self._heardResume)
        self._cluster.on("session.ended", lambda event: sessions.end(event["session"]))

    def adopt(self, web: WebSession) -> None:
        if self._cluster.isShared:
            web.session.handshake.onChange = partial(self._share, web)

    def forward(self, web: WebSession, message: Any) -> Deferred[None] | None:
        """Pass on answers and cancellations that are not for a request of this process."""
        if not self._cluster.isShared:
            return None
        messages = message if type(message) is list else [message]
        foreign = [each for each in messages if type(each) is dict and _isForeign(web, each)]
        if not foreign:
            return None
        return self._cluster.tell("session.message", session=web.name, messages=foreign)

    def listening(self, web: WebSession) -> None:
        self._cluster.mention("session.listening", session=web.name)

    def ended(self, web: WebSession) -> Deferred[None] | None:
        if not self._cluster.isShared:
            return None
        return self._cluster.tell("session.ended", session=web.name)

    def resume(self, visit: Visit, caller: Caller | None, web: WebSession, eventId: str) -> None:
        """Continue a stream that another process has."""
        if not self._cluster.isShared:
            raise Refusal(400, _LOST)
        response = EventResponse(visit, self._core.reactor, caller)
        following = Deferred.fromCoroutine(self._follow(response, web.name, eventId))
        visit.onDisconnect(following.cancel)

    async def _follow(self, response: EventResponse, session: str, eventId: str) -> None:
        refusal = Refusal(400, _LOST)
        try:
            while found := await self._cluster.ask(
                "session.events", session=session, after=eventId
            ):
                response.write(found["events"].encode())
                if found["finished"]:
                    break
                eventId = found["last"]
                await deferLater(self._core.reactor, POLL_SECONDS)
        except ProtocolError as error:
            refusal = unavailable(error)
        except CancelledError:
            return
        if response.started:
            response.finish()
        else:
            response.abandon()
            refusal.send(response.visit)

    def _share(self, web: WebSession, change: JSON) -> Deferred[None]:
        return self._cluster.tell("session.change", **_describe(web), change=change)

    def _heardMessage(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            for message in event["messages"]:
                web.session.receive(message, web, 0)

    def _heardChange(self, event: JSON) -> None:
        named = event["caller"]
        caller = Caller(*named) if named else None
        peer = Peer(REVISIONS[event["revision"]], *event["peer"])
        # The session may have been ended, or this process may be full.
        with suppress(Refusal, ProtocolError):
            web = self._sessions.get(event["session"], peer, caller)
            web.session.handshake.apply(event["change"], web, caller)

    def _heardListening(self, event: JSON) -> None:
        if web := self._sessions.known.get(event["session"]):
            web.elsewhere = True
            web.stream.detach()
            # That process may have started after the client subscribed.
            if uris := web.session.handshake.watched():
                self._cluster.mention("session.change", **_describe(web), change={"watch": uris})

    def _heardResume(self, event: JSON) -> JSON | None:
        found = self._sessions.archive.find(event["session"], event["after"])
        if found is None:
            return None
        stream, number = found
        stream.detach()
        events = stream.after(number)
        return {
            "events": b"".join(framed for _, framed in events).decode(),
            "last": f"{stream.name}-{events[-1][0] if events else number}",
            "finished": stream.finished,
        }


def _describe(web: WebSession) -> JSON:
    handshake = web.session.handshake
    peer, caller = handshake.peer, handshake.caller
    assert peer is not None
    return {
        "session": web.name,
        "revision": peer.revision.name,
        "peer": [peer.capabilities, peer.client, peer.logLevel],
        "caller": caller and [caller.name, sorted(caller.scopes)],
    }


def _isForeign(web: WebSession, message: JSON) -> bool:
    if "method" not in message:
        isResponse = "result" in message or "error" in message
        return isResponse and idOf(message) not in web.session.handshake.inquiries._waiting
    params = message.get("params")
    if message["method"] != CANCELLED or "id" in message or type(params) is not dict:
        return False
    id = params.get("requestId")
    return message.get("jsonrpc") == "2.0" and isId(id) and id not in web.session.pending
