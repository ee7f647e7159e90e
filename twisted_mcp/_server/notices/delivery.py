"""Change notices on their way from toolsets to subscribers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..._toolset.notices import ServerNotice
from .subscriptions import Subscriptions
from .throttle import Throttle

Deliver = Callable[[ServerNotice], object]


class Notices:
    """Takes notices from any thread, merges a flood of them, and delivers them on the reactor's."""

    def __init__(self, reactor: Any, subscriptions: Subscriptions) -> None:
        self._subscriptions = subscriptions
        self._throttle: Throttle[ServerNotice] = Throttle(reactor, self)
        self._deliver: Deliver = subscriptions.deliver
        self._observers: list[Deliver] = []

    def publish(self, notice: ServerNotice) -> None:
        """Send a notice that arose in this process. Any thread may."""
        if self._observers or not self._subscriptions.isEmpty():
            self._throttle.post(notice, notice)

    def deliver(self, notice: ServerNotice) -> None:
        """Hand a notice to this process's subscribers, and to no observer."""
        self._deliver(notice)

    def deliverEverything(self) -> None:
        """For when notices may have been lost, and there is no telling what has changed."""
        for method, uri in self._subscriptions.topics():
            # What an extension's notices said cannot be made up.
            if method not in self._subscriptions.offered:
                self._deliver(ServerNotice(method, uri))

    def observe(self, observer: Deliver) -> None:
        """Show `observer` each notice that is published, whether or not anyone subscribes."""
        self._observers.append(observer)

    def wrap(self, layer: Callable[[Deliver, ServerNotice], object]) -> None:
        """Have `layer` stand around each delivery, and make it by calling its first argument."""
        self._deliver = partial(layer, self._deliver)

    def close(self) -> None:
        self._throttle.close(flush=False)

    def congested(self) -> bool:
        return False

    def send(self, notice: ServerNotice) -> None:
        """For the throttle, once the notice is due."""
        self._deliver(notice)
        for observer in self._observers:
            observer(notice)
