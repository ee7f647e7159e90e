"""One run of a task's tool in this process, until its outcome is stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from ..._server.exchange import Exchange, Outcome, eventually
from ..._server.invocation import Invocation
from ..._server.session import Session
from ..._toolset.caller import Caller, Peer
from ..._wire.codec import JSON, Unencodable, decode, encode
from ..._wire.errors import BUSY, INVALID_PARAMS, ProtocolError
from ..._wire.messages import CLIENT_INFO
from ..._wire.revisions import STATELESS
from .records import Stored
from .task import Task

if TYPE_CHECKING:
    from ..._server.dispatcher import Core

Change = Callable[[Task], Task]
_LONGEST_MESSAGE = 500


class Run:
    """The channel of the exchange that a task's tool runs in."""

    def __init__(self, core: Core, stored: Stored, onEnded: Callable[[Run], object]) -> None:
        self._core = core
        self._onEnded = onEnded
        self.task = task = stored.task
        self.version = stored.version
        self.message = self.savedMessage = task.message
        # How it ended, until that is stored, and why it could not be.
        self.outcome: Change | None = None
        self.fault: ProtocolError | None = None
        self.interrupted = False
        self.saving = False
        self._caller = Caller(*task.caller) if task.caller else None
        origin = ("caller", task.caller[0]) if task.caller else None
        self.session = Session(core, origin, core.shareOf(origin) if origin else None)

    def start(self) -> None:
        task = self.task
        exchange = Exchange(
            self.session, self, task.id, "tasks/run", len(task.dump()), self._caller
        )
        exchange.began = self._core.reactor.seconds()
        exchange.peer = Peer(STATELESS, task.capabilities, task.meta.get(CLIENT_INFO))
        exchange.meta = task.meta | {"progressToken": task.id}
        exchange.params = {
            "name": task.tool,
            "arguments": task.arguments,
            "inputResponses": task.answers,
        }
        exchange.wait(eventually(self._invoke, exchange))

    def send(self, message: JSON) -> None:
        # Progress, since nothing else is sent to a peer that wants no logs.
        report = message["params"]
        amount = " of ".join(
            f"{report[key]:.15g}" for key in ("progress", "total") if key in report
        )
        text = f"{amount}: {report['message']}" if report.get("message") else amount
        self.message = text[:_LONGEST_MESSAGE]

    def reply(self, message: JSON | list[JSON] | None) -> None:
        if message is not None:
            # Through the codec, so that what is stored is what a client would have been sent.
            try:
                reply = decode(encode(message))
            except ProtocolError as unreadable:
                raise Unencodable(unreadable.message) from None
            if error := reply.get("error"):
                self.interrupted = self.session.draining and error["code"] == BUSY
                self.outcome = lambda task: task.ended("failed", error["message"], error=error)
            else:
                self.outcome = lambda task: self._concluded(task, reply["result"])
        self._onEnded(self)

    def congested(self) -> bool:
        return False

    def reconnect(self, delay: float) -> None:
        pass

    def _invoke(self, exchange: Exchange) -> Outcome:
        tool = self._core.catalog.entries["tools"].get(self.task.tool)
        if tool is None:
            raise ProtocolError(INVALID_PARAMS, f'there is no tool "{self.task.tool}" any more')
        return Invocation(exchange, tool, tool.key).run(self.task.arguments)

    def _concluded(self, task: Task, result: JSON) -> Task:
        if "inputRequests" not in result:
            return task.ended("completed", result={"resultType": "complete", **result})
        if task.rounds >= self._core.settings.maxRounds:
            return task.failed(f"there are still questions after {task.rounds} rounds (maxRounds)")
        # By replay, a task that waits for an answer needs no process.
        return attrs.evolve(
            task,
            status="input_required",
            message=None,
            owner=None,
            questions=result["inputRequests"],
            rounds=task.rounds + 1,
        )
