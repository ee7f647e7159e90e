"""Finding which era a server is of, and opening a session in it.

The probe is `server/discover`, which only a stateless server answers. An older one may refuse it,
ignore it or exit, and each of those leads to `initialize`.
"""

from collections.abc import Awaitable, Callable
from math import inf
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.task import deferLater
from twisted.python.failure import Failure

from ..._async.cancellation import atMost
from ..._async.once import Once
from ..._wire.codec import JSON, quoted
from ..._wire.errors import (
    BUSY,
    HEADER_MISMATCH,
    MISSING_CAPABILITY,
    RATE_LIMITED,
    UNSUPPORTED_VERSION,
    ProtocolError,
)
from ..._wire.messages import SERVER_INFO, notification
from ..._wire.revisions import NEWEST_HANDSHAKE, REVISIONS, STATELESS, Revision
from ..departures import Departure
from ..errors import BadReply, Disconnected, HTTPFailure, LoginFailed, TimedOut, Unreached
from ..members import lenient
from ..retryafter import pauseAfter, waitAskedBy
from ..settings import Settings
from ..waiting import Operation, Transit, ignore
from .answers import capabilitiesOf
from .session import Session

# Gives a session that is connected but not yet open. It may be called a second time.
Dial = Callable[[Settings], Awaitable[Session]]

# Only a server of the stateless era refuses with these.
STATELESS_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)
# These HTTP statuses say nothing of the era: the server is busy, or has not been reached.
_UNAVAILABLE = (408, 429, 503, 504)
# These may pass too. If they do not, an old server is crashing on a method that it does not know.
_CRASHED = (500, 502)
_RETRY_SECONDS = 0.25


def establish(dial: Dial, settings: Settings) -> Deferred[Session]:
    """An open session. If it fails, it does so once nothing is left running."""
    sessions: list[Session] = []

    async def attempt(revision: str | None) -> Session:
        session = await dial(settings)
        sessions.append(session)
        await negotiate(session, revision)
        return session

    async def attempts() -> Session:
        try:
            return await attempt(settings.revision)
        except Disconnected:
            hungUp = sessions and sessions[0].ended is not None and not sessions[0].closedByUser
            if settings.revision is not None or not hungUp:
                raise
        # Some old servers die of a method that they do not know.
        await sessions[0].close()
        return await attempt(NEWEST_HANDSHAKE.name)

    def cleanUp(failure: Failure) -> Any:
        if not sessions:
            return failure
        return sessions[-1].close().addCallback(lambda _: failure)

    label, transit = "connecting to the server", Transit(settings.reactor.seconds)
    opening = Operation(settings.reactor, {}, label, settings.loggingIn, transit)
    opening.follow(Deferred.fromCoroutine(attempts()), settings.timeout)
    return opening.result.addErrback(cleanUp)


async def negotiate(session: Session, wanted: str | None) -> None:
    if wanted is None:
        await _probe(session)
    elif REVISIONS[wanted].stateless:
        found = await _discover(session)
        if not _speaksStateless(found):
            raise BadReply(f"the server does not speak {wanted}; leave the revision out")
        _adopt(session, found)
    else:
        await handshake(session, REVISIONS[wanted])


async def handshake(session: Session, offer: Revision) -> None:
    await _confirm(session, await _initialize(session, offer))


async def _probe(session: Session) -> None:
    settings = session.settings
    outcomes: list[Any] = []
    answered: Once[None] = Once()
    probe = Deferred.fromCoroutine(_discover(session))
    probe.addBoth(outcomes.append).addCallback(answered.fire)
    try:
        patience = _patienceOf(settings)
        await (answered.wait() if patience == inf else _patiently(settings, patience, answered))
        if not outcomes:
            await _afterSilence(session, outcomes)
        elif _speaksStateless(outcomes[0]):
            _adopt(session, outcomes[0])
        else:
            await handshake(session, _fallback(outcomes[0]))
    finally:
        probe.cancel()


def _patienceOf(settings: Settings) -> float:
    return min(settings.probeTimeout, settings.timeout / 2)


async def _patiently(settings: Settings, patience: float, answered: Once[None]) -> None:
    """Wait for the probe's answer. While a person logs in, the server is not being silent."""
    stopwatch = settings.loggingIn
    while not answered.happened:
        before = stopwatch and stopwatch.read()
        await atMost(settings.reactor, patience, answered.wait())
        if stopwatch is None or stopwatch.read() == before:
            return


async def _afterSilence(session: Session, outcomes: list[Any]) -> None:
    """An old server ignores the probe. A new one that is slow to start answers both requests."""
    try:
        initialized = await _initialize(session, NEWEST_HANDSHAKE)
    except ProtocolError:
        if not (outcomes and _speaksStateless(outcomes[0])):
            raise
        return _adopt(session, outcomes[0])
    if outcomes and _speaksStateless(outcomes[0]):
        # Ask again, since some servers refuse stateless requests once they have seen `initialize`.
        session.speak(STATELESS)
        try:
            if _speaksStateless(found := await _discover(session)):
                return _adopt(session, found)
        except ProtocolError:
            pass
    return await _confirm(session, initialized)


async def _discover(session: Session) -> JSON:
    try:
        return await session.request("server/discover", {})
    except (ProtocolError, HTTPFailure) as error:
        if (error.retryAfter or 0) > _patienceOf(session.settings) / 2:
            # Whoever connects is better told than kept waiting.
            raise
        if _isUnavailable(error) or (isinstance(error, HTTPFailure) and error.status in _CRASHED):
            await deferLater(session.reactor, pauseAfter(error, _RETRY_SECONDS))
        elif not _refusesItsOwn(error):
            raise
    return await session.request("server/discover", {})


def _isUnavailable(error: BaseException | None) -> bool:
    if waitAskedBy(error) is not None:
        return True
    if isinstance(error, ProtocolError):
        return error.code in (BUSY, RATE_LIMITED)
    return isinstance(error, HTTPFailure) and error.status in _UNAVAILABLE


def _refusesItsOwn(error: Exception) -> bool:
    """It refused a revision that it lists. Behind a balancer, a retry may reach a newer server."""
    if not isinstance(error, ProtocolError):
        return False
    return error.code == UNSUPPORTED_VERSION and STATELESS.name in _supported(error)


def _supported(error: ProtocolError) -> list[Any]:
    return lenient(error.data, "supported", list) if type(error.data) is dict else []


def _speaksStateless(outcome: Any) -> bool:
    return type(outcome) is dict and STATELESS.name in lenient(outcome, "supportedVersions", list)


def _fallback(outcome: JSON | Failure) -> Revision:
    """The revision to offer a server that did not take the probe."""
    if not isinstance(outcome, Failure):
        offered = lenient(outcome, "supportedVersions", list)
    elif isinstance(outcome.value, ProtocolError) and outcome.value.code in STATELESS_ERRORS:
        offered = _supported(outcome.value) or outcome.raiseException()
    elif outcome.check(LoginFailed, Unreached) or _isUnavailable(outcome.value):
        outcome.raiseException()
    elif outcome.check(ProtocolError, BadReply, Disconnected, TimedOut):
        offered = []
    else:
        outcome.raiseException()
    for revision in REVISIONS.values():
        if not revision.stateless and (revision.name in offered or not offered):
            return revision
    raise _noneShared(offered)


def _noneShared(offered: list[Any]) -> ProtocolError:
    theirs = ", ".join(quoted(each) for each in offered[:10])
    reason = f"the server speaks {theirs}, and this client speaks {', '.join(REVISIONS)}"
    return ProtocolError(UNSUPPORTED_VERSION, reason, {"supported": offered})


def _adopt(session: Session, found: JSON) -> None:
    session.speak(STATELESS)
    _describe(session, found, lenient(lenient(found, "_meta", dict), SERVER_INFO, dict))


def _describe(session: Session, result: JSON, info: JSON) -> None:
    for name, value in (result | lenient(result, "capabilities", dict)).items():
        if value is None:
            session.departed(Departure.NULL, f"{quoted(name)} in its account of itself")
    session.describeServer(
        info or lenient(result, "serverInfo", dict),
        lenient(result, "capabilities", dict),
        lenient(result, "instructions", str) or None,
    )


def _initialize(session: Session, offer: Revision) -> Deferred[JSON]:
    session.speak(offer)
    params = {
        "protocolVersion": offer.name,
        "capabilities": offer.knownOf(capabilitiesOf(session.settings)),
        "clientInfo": session.settings.identity,
    }
    return session.request("initialize", params)


async def _confirm(session: Session, result: JSON) -> None:
    settings = session.settings
    revision = REVISIONS.get(lenient(result, "protocolVersion", str))
    if revision is None or revision.stateless:
        raise _noneShared([result.get("protocolVersion")])
    session.speak(revision)
    for name in ("capabilities", "serverInfo"):
        if type(result.get(name)) is not dict:
            session.departed(Departure.MISSING, f'"{name}" in initialize')
    _describe(session, result, {})
    await session.transport.post(notification("notifications/initialized", {}))
    if settings.log is not None or capabilitiesOf(settings):
        await session.transport.listen()
    await askForLogs(session)


def askForLogs(session: Session) -> Deferred[Any]:
    if session.settings.log is None or "logging" not in session.capabilities:
        return succeed(None)
    asked = session.request("logging/setLevel", {"level": session.settings.logLevel})
    return asked.addErrback(lambda failure: ignore(failure.trap(ProtocolError)))
