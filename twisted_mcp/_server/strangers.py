"""Who is served where there is no authentication."""

from typing import Any

from twisted.logger import Logger

from .._async.complaints import Complaints
from .._toolset.entry import Entry
from .._wire.errors import INVALID_REQUEST, ProtocolError
from .catalog import Catalog
from .parts import Part
from .settings import CoreSettings

_log = Logger("twisted_mcp")

REMEDY = (
    "add authentication, or serve anyone with --allow-unauthenticated "
    "(allowUnauthenticated=True on the Server)"
)


class Exposed(ValueError):
    """A listener with no authentication would be open to other machines."""


class Strangers(Part):
    """Lets in those who have no identity, whichever way they come, if they are on this machine."""

    label = "the check of strangers"

    def __init__(self, catalog: Catalog, reactor: Any, settings: CoreSettings) -> None:
        self._catalog = catalog
        self._settings = settings
        self._complaints = Complaints(reactor.seconds)
        self._areExpected = self._isServing = self._hasExplained = False

    def admit(self, distance: str | None, isAllowed: bool = False) -> None:
        """Raises `ProtocolError` for one from elsewhere, unless the way or the server allows that.

        `distance` is what shows that it is from elsewhere, such as `it comes from 192.0.2.1`.
        """
        if distance is not None and not (isAllowed or self._settings.allowUnauthenticated):
            reason = f"with no authentication only this machine is served, and {distance}; {REMEDY}"
            self._complaints.warn("Refused a client: {reason}", reason=reason)
            raise ProtocolError(INVALID_REQUEST, reason)
        if not self._areExpected:
            self.expect()

    def expect(self) -> None:
        """Strangers can come, so have the log say, once, why they will miss what has scopes."""
        if self._isServing and not self._areExpected:
            self._catalog.follow(self._explain)
        self._areExpected = True

    async def start(self) -> None:
        self._isServing = True
        if self._areExpected:
            self._catalog.follow(self._explain)

    async def stop(self) -> None:
        if self._isServing and self._areExpected:
            self._catalog.unfollow(self._explain)
        self._isServing = False

    def _explain(self, entry: Entry) -> None:
        if entry.scopes and not self._hasExplained:
            self._hasExplained = True
            _log.warn(
                "Whatever has scopes, such as {entry}, is hidden from clients of a listener with "
                "no authentication. Give them an identity, as with --http and --token-file.",
                entry=entry.handler.label,
            )
