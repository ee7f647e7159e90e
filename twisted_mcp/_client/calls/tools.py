"""Calling tools, with what their definitions ask of a client: headers, and checked results."""

import re
from functools import cached_property
from typing import Any

import attrs
from twisted.internet.defer import Deferred, fail
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._async.once import Once
from ..._schema.handwritten import Handwritten
from ..._schema.shape import Mismatch, Unsupported
from ..._wire.codec import JSON, quoted
from ..._wire.errors import HEADER_MISMATCH, ProtocolError
from ..._wire.headers import Mirrors, headersFor, mirrors
from ..._wire.messages import TOOLS_CHANGED
from ..errors import BadReply, ToolFailed
from ..members import lenient
from ..session.requests import Reporter
from ..session.session import Session
from ..session.tasks import mustAskForTask, taskCreatedBy
from ..values import Reply
from ..waiting import Operation
from .listing import everything
from .rounds import Conversation
from .schemacost import SchemaCost

_log = Logger("twisted_mcp")

_MAX_UNLISTED = 1000
# About a tenth of a second of the validator's work.
_MAX_STEPS = 5_000_000
_MAX_STEPS_TO_EXPLAIN = 100_000
_KNOWN_DIALECT = re.compile(
    r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?"
)


class Definition:
    """What a listed tool asks of its callers: headers to send, and a schema for its results."""

    def __init__(self, tool: JSON, mirrored: Mirrors, needsTask: bool = False) -> None:
        self._name = tool.get("name")
        self._mirrors = mirrored
        self._hasWarned = False
        self.schema = lenient(tool, "outputSchema", dict) or None
        self.needsTask = needsTask
        dialect = lenient(self.schema or {}, "$schema", str)
        self.unknownDialect = "" if _KNOWN_DIALECT.fullmatch(dialect) else dialect

    def headers(self, arguments: JSON) -> dict[str, str] | None:
        return headersFor(self._mirrors, arguments) if self._mirrors else None

    def reply(self, result: JSON) -> Reply:
        reply = Reply(result, self.schema)
        if result.get("isError"):
            raise ToolFailed(reply)
        if self.schema is not None and self._validator is not None:
            try:
                if "structuredContent" not in result:
                    raise Mismatch.of("has no structured content")
                self._check(result["structuredContent"], *self._validator)
            except Mismatch as mismatch:
                problems = mismatch.explain("field", "the result")
                raise BadReply(
                    f"tool {quoted(self._name)} broke its output schema: {problems}"
                ) from None
        return reply

    def _check(self, value: Any, validator: Handwritten, cost: SchemaCost) -> None:
        try:
            if (steps := cost.of(value)) > _MAX_STEPS:
                raise Unsupported("checking a result would take too long")
        except (Unsupported, RecursionError) as error:
            self._warn(error)
        else:
            validator.load(value, explain=steps <= _MAX_STEPS_TO_EXPLAIN)

    @cached_property
    def _validator(self) -> tuple[Handwritten, SchemaCost] | None:
        try:
            cost = SchemaCost(self.schema or {})
            return Handwritten(self.schema or {}, isFromPeer=True), cost
        except (Unsupported, RecursionError) as error:
            self._warn(error)
            return None

    def _warn(self, error: Exception) -> None:
        if not self._hasWarned:
            self._hasWarned = True
            _log.warn(
                "The results of tool {name} go unchecked, because of its output schema: {reason}",
                name=quoted(self._name),
                reason=quoted(str(error), 300),
            )


# Stands for a tool that the server does not list, and may run all the same.
_UNLISTED = Definition({}, {})


class Tools:
    """Calls a server's tools, and keeps their definitions.

    It lists them before the first call, and again when there is a sign of a change.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.known: dict[str, Definition] = {}
        self._roomForUnlisted = _MAX_UNLISTED
        self._listing: Once[Any] | None = None
        session.watch(self._notified)

    async def all(self) -> list[JSON]:
        session = self._session
        usable, known = [], {}
        mayAskForTask = session.settings.tasks and not session.revision.stateless
        for tool in await everything(session, "tools"):
            mirrored: Mirrors = {}
            if session.transport.hasHeaders and session.revision.stateless:
                try:
                    mirrored = mirrors(lenient(tool, "inputSchema", dict))
                except (ValueError, RecursionError) as error:
                    session.skipped(f"the tool {quoted(tool['name'])} ({error})")
                    continue
            usable.append(tool)
            needsTask = mayAskForTask and mustAskForTask(tool, session.capabilities)
            known[tool["name"]] = Definition(tool, mirrored, needsTask)
        self.known, self._roomForUnlisted = known, _MAX_UNLISTED
        return usable

    def call(self, operation: Operation, params: JSON, progress: Reporter | None) -> Deferred[Any]:
        isKnown = params["name"] in self.known
        call = _ToolCall(self._session, operation, "tools/call", params, progress, None, self)
        return call.attempt(mayBeStale=True) if isKnown else call.afterListing()

    def noteUnlisted(self, name: str) -> None:
        """Remember an unlisted tool that answered, or each call of it would list again."""
        if self._roomForUnlisted and name not in self.known:
            self.known[name], self._roomForUnlisted = _UNLISTED, self._roomForUnlisted - 1

    def refresh(self) -> Deferred[Any]:
        """List the tools once for all the calls that need it meanwhile."""
        if self._listing is not None:
            return self._listing.wait()
        listing = self._listing = Once()
        waiting = listing.wait()

        def listed(outcome: Any) -> None:
            self._listing = None
            # A server that cannot list its tools may still run them.
            isFatal = isinstance(outcome, Failure) and not outcome.check(ProtocolError, BadReply)
            listing.fire(outcome if isFatal else None)

        work = self._session.run("tools/list", None, lambda _: Deferred.fromCoroutine(self.all()))
        work.addBoth(listed)
        return waiting

    def _notified(self, method: str, params: JSON) -> None:
        if method == TOOLS_CHANGED:
            self.known = {}


@attrs.define
class _ToolCall(Conversation):
    """One call of a tool. If its definition proves out of date, the tools are listed again.

    It is an object rather than closures, which with thousands open would slow garbage collection.
    """

    tools: Tools
    definition: Definition = _UNLISTED
    mayBeStale: bool = False

    def attempt(self, mayBeStale: bool) -> Deferred[Any]:
        self.mayBeStale = mayBeStale
        self.definition = self.tools.known.get(self.params["name"], _UNLISTED)
        if dialect := self.definition.unknownDialect:
            # Refused beforehand, or the tool would run and its result be lost.
            reason = (
                f"tool {quoted(self.params['name'])} was not called: its output schema is in the "
                f"dialect {quoted(dialect, 200)}, which is not supported"
            )
            return self.afterListing() if mayBeStale else fail(BadReply(reason))
        if self.definition.needsTask:
            self.params = self.params | {"task": {}}
        self.headers = self.definition.headers(self.params["arguments"])
        return self.start()

    def afterListing(self) -> Deferred[Any]:
        return self.tools.refresh().addCallback(lambda _: self.attempt(mayBeStale=False))

    def finished(self, result: JSON) -> Any:
        if self.definition.needsTask and "task" in result and taskCreatedBy(result):
            return self.goOn(self.followOlderTask(result["task"])).addCallback(self._checked)
        return self._checked(result)

    def _checked(self, result: JSON) -> Any:
        if self.definition is _UNLISTED:
            self.tools.noteUnlisted(self.params["name"])
        try:
            return self.definition.reply(result)
        except BadReply:
            if not self.mayBeStale:
                raise
        # If the listing fails, that is not why the call did, which has run.
        return self.tools.refresh().addBoth(self._checkAgain, result)

    def refused(self, failure: Failure) -> Any:
        error = failure.value
        if self.mayBeStale and isinstance(error, ProtocolError) and error.code == HEADER_MISMATCH:
            return self.afterListing()
        return failure

    def _checkAgain(self, _: object, result: JSON) -> Reply:
        return self.tools.known.get(self.params["name"], self.definition).reply(result)
