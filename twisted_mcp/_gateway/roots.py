"""Roots for an upstream that asks for them when it starts and when they change, and keeps them."""

from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred, DeferredLock

from .._async.cancellation import atMost
from .._async.once import Once
from .._async.timers import sleep
from .._client.client import Client, sessionOf
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import notification
from .call import RelayedCall
from .translation import canAnswer

_QUESTION: JSON = {"method": "roots/list"}
# Only these can be answered with a question.
_METHODS = ("tools/call", "prompts/get", "resources/read")
_PATIENCE_SECONDS = 2.0
# Nothing says when a server has applied its roots, and the reference one first looks at the disk.
_APPLYING_SECONDS = 0.1


class KeptRoots:
    """Asks the client before each call, and tells the upstream if the answer is a new one.

    A client can be asked only during a request, and a stateless one never announces a change. An
    upstream that asks only during calls needs none of this.
    """

    def __init__(self, isOffered: bool, reactor: Any) -> None:
        self._reactor = reactor
        # Whether it has yet to have the time to ask, and whether it has asked with no call open.
        self._isNew, self._isKeeper = isOffered, False
        self._roots: JSON | None = None
        self._fetched: Once[None] = Once()
        self._telling = DeferredLock()

    def areDue(self, call: RelayedCall) -> bool:
        """Whether `update` must come before this call."""
        if not (self._isNew or self._isKeeper):
            return False
        return call.request.method in _METHODS and canAnswer(call.request.peer, _QUESTION)

    def answer(self, isCallOpen: bool) -> JSON | None:
        """The upstream asks. Gives the client's last answer, if it has given one to `update`."""
        self._isKeeper |= not isCallOpen
        self._fetched.fire(None)
        return self._roots

    async def update(self, call: RelayedCall, client: Client) -> None:
        if self._isNew:
            # What it asks as it starts comes before its reply to this.
            await self._ping(client)
            self._isNew = False
        if self._isKeeper:
            # If the client will not say, the call goes on with the roots that the upstream has.
            with suppress(ProtocolError):
                roots = await call.ask(_QUESTION)
                async with self._telling:
                    await self._tell(client, roots)

    async def _tell(self, client: Client, roots: JSON) -> None:
        if self._roots is not None and roots.get("roots") == self._roots.get("roots"):
            return
        self._roots, self._fetched = roots, Once()
        changed = notification("notifications/roots/list_changed", {})
        sessionOf(client).transport.post(changed).addErrback(lambda _: None)
        await atMost(self._reactor, _PATIENCE_SECONDS, self._fetched.wait())
        await self._ping(client)
        await sleep(self._reactor, _APPLYING_SECONDS)

    def _ping(self, client: Client) -> Deferred[None]:
        return atMost(self._reactor, _PATIENCE_SECONDS, client.request("ping"))
