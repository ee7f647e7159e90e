"""A toolset whose calls a test finishes by hand."""

import attrs
from twisted.internet.defer import Deferred

from twisted_mcp import Call, Toolset


@attrs.define
class Desk:
    echoed: list = attrs.Factory(list)
    waiting: list = attrs.Factory(list)
    calls: list = attrs.Factory(list)
    events: list = attrs.Factory(list)

    tools = Toolset("desk")

    @tools.tool
    def echo(self, text: str, times: int = 1) -> str:
        self.echoed.append(text)
        return text * times

    @tools.tool
    def wait(self, call: Call) -> Deferred[str]:
        self.calls.append(call)
        self.waiting.append(Deferred(lambda _: self.events.append("cancelled")))
        return self.waiting[-1]

    @tools.startup
    def started(self) -> None:
        self.events.append("started")

    @tools.shutdown
    def stopped(self) -> None:
        self.events.append("stopped")
