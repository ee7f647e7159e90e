"""Hearing of changes: by a stream in the stateless era, by `resources/subscribe` before it."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.once import Once
from .._wire.codec import JSON
from .._wire.messages import PROMPTS_CHANGED, RESOURCE_UPDATED, RESOURCES_CHANGED, TOOLS_CHANGED
from .errors import BadReply
from .session import Session, inform
from .values import Change, Notice, lenient
from .waiting import together

_CHANGES: dict[str, Change] = {
    TOOLS_CHANGED: "tools",
    PROMPTS_CHANGED: "prompts",
    RESOURCES_CHANGED: "resources",
}


class Subscription:
    """`lists` and `uris` are what the server agreed to report, which may be less than was asked."""

    def __init__(
        self, callback: Callable[[Notice], object], lists: Collection[str], uris: Collection[str]
    ) -> None:
        self.lists = frozenset(lists)
        self.uris = frozenset(uris)
        self._callback = callback
        self._ended: Once[None] = Once()
        self._release: Callable[[], object] = lambda: None

    def close(self) -> None:
        """Stop it, here and on the server."""
        self._end(None)

    def whenClosed(self) -> Deferred[None]:
        """Fires when either side ends it. Fails with `Disconnected` if it is cut off."""
        return self._ended.wait()

    def _end(self, failure: Failure | None) -> None:
        release, self._release = self._release, lambda: None
        self._ended.fire(failure)
        release()

    def _notified(self, method: str, params: JSON) -> None:
        if self._ended.happened:
            return
        if _CHANGES.get(method) in self.lists:
            inform(self._callback, Notice(_CHANGES[method]))
        elif method == RESOURCE_UPDATED and self._covers(uri := lenient(params, "uri", str)):
            inform(self._callback, Notice("updated", uri))

    def _covers(self, uri: str) -> bool:
        # A server may report a part of what was subscribed to, such as a file in a folder.
        return uri in self.uris or any(uri.startswith(f"{each.rstrip('/')}/") for each in self.uris)


class Subscriptions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._open: set[Subscription] = set()
        # In the handshake era the server keeps one set of URIs for all our subscriptions.
        self._watched: Counter[str] = Counter()
        session.resubscribe = lambda: self._ask(list(self._watched))
        session.onCutOff = lambda error: self._endAll(Failure(error))
        session.closed.wait().addCallback(self._sessionEnded)

    def open(self, subscription: Subscription) -> Deferred[Subscription]:
        def failed(failure: Failure) -> Failure:
            subscription.close()
            return failure

        if self._session.revision.stateless:
            opened = self._listen(subscription)
        else:
            opened = Deferred.fromCoroutine(self._subscribe(subscription))
        return opened.addCallbacks(lambda _: subscription, failed)

    def _listen(self, subscription: Subscription) -> Deferred[None]:
        wanted: JSON = {f"{kind}ListChanged": True for kind in sorted(subscription.lists)}
        if subscription.uris:
            wanted["resourceSubscriptions"] = sorted(subscription.uris)
        acknowledged: Once[None] = Once()
        waiting = acknowledged.wait()

        def notified(method: str, params: JSON) -> None:
            if method != "notifications/subscriptions/acknowledged":
                return subscription._notified(method, params)
            granted = lenient(params, "notifications", dict)
            uris = lenient(granted, "resourceSubscriptions", list)
            subscription.uris &= {uri for uri in uris if type(uri) is str}
            subscription.lists &= {
                kind for kind in subscription.lists if granted.get(f"{kind}ListChanged")
            }
            return acknowledged.fire(None)

        def ended(outcome: Any) -> None:
            failure = outcome if isinstance(outcome, Failure) else None
            unacknowledged = BadReply("the server ended a subscription without acknowledging it")
            acknowledged.fire(failure or Failure(unacknowledged))
            subscription._end(None if self._session.closedByUser else failure)

        params = {"notifications": wanted}
        stream = self._session.request("subscriptions/listen", params, listener=notified)
        subscription._release = stream.cancel
        stream.addBoth(ended)
        return waiting

    async def _subscribe(self, subscription: Subscription) -> None:
        session, uris = self._session, subscription.uris

        def release() -> None:
            self._open.remove(subscription)
            session.watchers.remove(subscription._notified)
            self._watched -= Counter(uris)
            for uri in uris - self._watched.keys() if session.ended is None else ():
                session.tell("resources/unsubscribe", {"uri": uri})

        subscription.lists &= {
            kind
            for kind in subscription.lists
            if lenient(session.capabilities, kind, dict).get("listChanged")
        }
        self._open.add(subscription)
        session.watchers.append(subscription._notified)
        self._watched.update(uris)
        subscription._release = release
        await session.link.listen()
        await self._ask(sorted(uris))

    def _ask(self, uris: list[str]) -> Deferred[Any]:
        return together(self._session.request("resources/subscribe", {"uri": uri}) for uri in uris)

    def _sessionEnded(self, _: None) -> None:
        session = self._session
        self._endAll(None if session.closedByUser else Failure(session.ended))

    def _endAll(self, failure: Failure | None) -> None:
        for subscription in list(self._open):
            subscription._end(failure)
