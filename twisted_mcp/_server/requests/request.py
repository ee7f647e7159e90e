"""What a client has asked."""

from collections.abc import Callable

import msgspec

from ..._toolset.caller import Caller, Peer
from ..._toolset.tools import Tool
from ..._wire.codec import JSON
from ..limits.shares import Share
from ..party import Party, partyOf
from .exchange import Exchange, Outcome

# Raises `ProtocolError` unless the headers of a call agree with the arguments that a tool marks.
CheckHeaders = Callable[[Tool], None]


class ClientRequest(msgspec.Struct, eq=False, frozen=True):
    """A request that has been let in, as methods see it.

    Middleware, and each further round of questions, make a new one for the same exchange.
    """

    exchange: Exchange
    share: Share
    method: str
    params: JSON
    # The `_meta` of `params`.
    meta: JSON
    caller: Caller | None
    peer: Peer
    # Whose it is if it has no caller. Only a transport sets this.
    origin: Party | None
    checkHeaders: CheckHeaders | None = None
    # Whether no client waits on it, who could mend a bad answer and send it again.
    isInBackground: bool = False
    # Whether its client is at another process, which has put it through the middleware.
    isPassed: bool = False

    @property
    def party(self) -> Party | None:
        """Whose it is, or `None` if it cannot be told from the requests of other strangers."""
        return partyOf(self.caller, self.origin)


Handle = Callable[[ClientRequest], Outcome]
# Stands around every request, and goes on with it by calling its second argument.
Layer = Callable[[ClientRequest, Handle], Outcome]


def through(layer: Layer, proceed: Handle) -> Handle:
    return lambda request: layer(request, proceed)
