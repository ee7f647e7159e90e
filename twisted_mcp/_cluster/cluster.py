"""Talking to the other processes that serve the same endpoint."""

from collections.abc import Callable, Hashable
from functools import partial
from secrets import token_hex
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.threads import Threads
from .._async.timers import sleep
from .._server.bus import Bus
from .._server.limits.limiter import Allowance
from .._server.notices.delivery import Notices
from .._server.parts import Part
from .._server.party import Party
from .._server.portrait import Portrait
from .._server.running.requeststate import RequestStates
from .._toolset.notices import ServerNotice
from .._wire.codec import JSON, Unencodable, decode, dumps, encode, parse
from .._wire.errors import BUSY, INVALID_PARAMS, ProtocolError, busy
from ..interfaces import BusLike
from .redis import Redis
from .sharing import SharingSettings, checkSharing, claim
from .silence import Silence
from .turns import Turns

_log = Logger("twisted_mcp")

ANSWER_SECONDS = 3.0
# Redis disconnects every subscriber that is 32 MB behind.
MAX_EVENT_BYTES = 24 * 2**20
# Events for all processes that are over this size go one at a time, at this rate.
_LARGE_BYTES = 2**16
_BYTES_A_SECOND = 16 * 2**20
_MAX_WAITING_BYTES = 2**28


class Cluster(Bus, Part):
    """The core's `Bus`, on the `IBus` of the settings or else on their Redis.

    An event with the field `only` is for the process of that `name` alone.
    """

    label = "the bus"
    isShared = True

    def __init__(
        self,
        settings: SharingSettings,
        reactor: Any,
        threads: Threads,
        notices: Notices,
        portrait: Portrait,
        states: RequestStates,
    ) -> None:
        self._states = states
        self._settings = settings
        self._reactor = reactor
        self._notices = notices
        self.redis = None if settings.redis is None else Redis(settings.redis, reactor, threads)
        if self.redis is not None:
            self.redis.onConnect(partial(claim, portrait))
        self._portrait = portrait
        # Redis keeps servers apart by their prefixes. On any other bus each event says whose it is.
        self._signature = {} if settings.bus is None else {"server": portrait.dump()}
        self._hasHeardOther = False
        self._bus: BusLike | None = None
        self._onReconnected: list[Callable[[], object]] = []
        self._handlers: dict[str, list[Callable[[JSON], JSON | None]]] = {}
        self._asking: dict[str, Deferred[JSON | None]] = {}
        # Whether the others have missed something that we mentioned.
        self._owing = False
        self._lastFault = ""
        self._turns = Turns(1)
        self._waitingBytes = Allowance(_MAX_WAITING_BYTES)
        self.on("missed", lambda event: notices.deliverEverything())
        self.on("notice", self._heardNotice)
        # A kind of its own, since an earlier release would give such a notice to everyone.
        self.on("notice.own", self._heardNotice)

    @property
    def name(self) -> str:
        """This process's, by which the state of a question names it too."""
        return self._states.process

    @property
    def isRunning(self) -> bool:
        return self._bus is not None

    def trouble(self) -> str | None:
        return "Redis is unavailable" if self.redis is not None and self.redis.isAway else None

    async def start(self) -> None:
        checkSharing(self._settings)
        if self.redis is not None:
            await self.redis.start(self.name)
        bus: Any = self.redis if self._settings.bus is None else self._settings.bus
        await maybeDeferred(bus.connect, self._receive, self._reconnected)
        self._bus = bus
        self._notices.observe(self._shareNotice)
        self.mention("joined")

    async def stop(self) -> None:
        bus, self._bus = self._bus, None
        while self._asking:
            self._asking.popitem()[1].callback(None)
        try:
            if bus is not None:
                await maybeDeferred(bus.disconnect)
        finally:
            if self.redis is not None:
                self.redis.stop()

    def on(self, kind: str, handler: Callable[[JSON], JSON | None]) -> None:
        self._handlers.setdefault(kind, []).append(handler)

    def onReconnected(self, observer: Callable[[], object]) -> None:
        self._onReconnected.append(observer)

    def tell(self, kind: str, sender: Hashable = None, /, **fields: Any) -> Deferred[None]:
        return Deferred.fromCoroutine(self._publish(kind, sender, fields)).addCallback(
            lambda _: None
        )

    def mention(self, kind: str, sender: Hashable = None, /, **fields: Any) -> None:
        if self._bus is not None:
            self.tell(kind, sender, **fields).addCallbacks(lambda _: self._makeUp(), self._unsent)

    async def ask(self, kind: str, **fields: Any) -> JSON | None:
        ticket = token_hex(8)
        answer = self._asking[ticket] = Deferred()
        try:
            if not await self._publish(kind, None, fields | {"ticket": ticket}):
                return None
            silence = Silence(self._reactor, ANSWER_SECONDS, partial(answer.callback, None))
            try:
                return await answer
            finally:
                silence.stop()
        finally:
            self._asking.pop(ticket, None)

    async def _publish(self, kind: str, sender: Hashable, fields: JSON) -> bool:
        """False if it is known that nobody has heard it."""
        if (bus := self._bus) is None:
            raise ProtocolError(BUSY, "the other processes cannot be reached just now")
        try:
            data = encode({"kind": kind, "from": self.name, **self._signature, **fields})
        except Unencodable as error:
            raise ProtocolError(INVALID_PARAMS, f"the message {error}") from None
        if len(data) > MAX_EVENT_BYTES:
            reason = f"a message to another process takes at most {MAX_EVENT_BYTES} bytes"
            raise ProtocolError(INVALID_PARAMS, reason)
        try:
            if "only" in fields and isinstance(bus, Redis):
                return await bus.publishTo(fields["only"], data)
            if "only" in fields or len(data) <= _LARGE_BYTES:
                await maybeDeferred(bus.publish, data)
            else:
                await self._publishInTurn(bus, sender, data)
        except (CancelledError, ProtocolError):
            raise
        except Exception as error:
            if repr(error) != self._lastFault:
                self._lastFault = repr(error)
                _log.error("The bus failed: {fault}", fault=self._lastFault)
            reason = "the other processes cannot be reached; see the server's log"
            raise ProtocolError(BUSY, reason) from None
        return True

    async def _publishInTurn(self, bus: BusLike, sender: Hashable, data: bytes) -> None:
        if not self._waitingBytes.hasRoom(sender, len(data)):
            raise busy("too much waits to be sent to the other processes")
        self._waitingBytes.add(sender, len(data))
        try:
            async with self._turns.take(sender):
                await maybeDeferred(bus.publish, data)
                # Redis takes an event at once, but the other processes need time to read it.
                await sleep(self._reactor, len(data) / _BYTES_A_SECOND)
        finally:
            self._waitingBytes.add(sender, -len(data))

    def _unsent(self, failure: Failure) -> None:
        failure.trap(ProtocolError, CancelledError)
        self._owing = self._owing or getattr(failure.value, "code", BUSY) == BUSY

    def _makeUp(self) -> None:
        """Tell the others that events of ours were lost, which they have no way to notice."""
        if self._owing:
            self._owing = False
            self.mention("missed")

    def _reconnected(self) -> None:
        self._notices.deliverEverything()
        self._makeUp()
        self.mention("joined")
        for observer in self._onReconnected:
            observer()

    def _shareNotice(self, notice: ServerNotice) -> None:
        event: JSON = {"method": notice.method, "uri": notice.uri, "scopes": sorted(notice.scopes)}
        if notice.topic is not None:
            event |= {"topic": notice.topic, "params": notice.params}
        if notice.audience is None:
            self.mention("notice", **event)
        elif isinstance(party := notice.audience, Party) and party.name is not None:
            # As ASCII text, since encoding would mend a name that is not text.
            self.mention("notice.own", party.name, audience=dumps(party.name), **event)

    def _heardNotice(self, event: JSON) -> None:
        own: JSON = {name: event[name] for name in ("topic", "params") if name in event}
        if "audience" in event:
            own["audience"] = Party(name=parse(event["audience"]))
        notice = ServerNotice(event["method"], event["uri"], frozenset(event["scopes"]), **own)
        self._notices.deliver(notice)

    def _isAnothers(self, event: JSON) -> bool:
        if "server" not in event or event["server"] == self._signature.get("server"):
            return False
        if self._portrait.resembles(theirs := Portrait.load(event["server"])):
            return False
        if not self._hasHeardOther:
            self._hasHeardOther = True
            _log.warn("Ignoring the events of {other}, which is on our bus", other=str(theirs))
        return True

    def _receive(self, data: bytes) -> None:
        with _log.failuresHandled("An event from another process could not be handled"):
            event = decode(data)
            isForUs = event["from"] != self.name and event.get("only", self.name) == self.name
            if not isForUs or self._isAnothers(event):
                return
            if event["kind"] == "answer" and event["to"] in self._asking:
                self._asking.pop(event["to"]).callback(event["answer"])
            for handler in self._handlers.get(event["kind"], ()):
                answer = handler(event)
                if answer is not None and "ticket" in event:
                    back = {"only": event["from"]} if "only" in event else {}
                    self.mention("answer", to=event["ticket"], answer=answer, **back)
