"""Session ids that are signed and describe their session, so no process need remember one."""

from secrets import token_hex
from typing import Any

from .._handshake.session import DEFAULT_LOG_LEVEL
from .._server.dispatcher import Core
from .._server.sealing import BadSeal
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON, canonical, parse
from .._wire.revisions import REVISIONS
from .request import HTTPError

LIFETIME_SECONDS = 30 * 24 * 3600
# Proxies refuse response headers past about 4 kB.
_ROOM = 1200
_NEEDED = {"elicitation": ("form", "url"), "sampling": ("tools", "context"), "roots": ()}


def issue(core: Core, peer: Peer, caller: Caller | None) -> str:
    capabilities = peer.capabilities if _fits(peer.capabilities) else _essentials(peer)
    client = peer.client if isinstance(peer.client, dict) else {}
    named = {key: client[key][:40] for key in ("name", "version") if type(client.get(key)) is str}
    content = [token_hex(12), peer.revision.name, capabilities, named]
    return core.sealer.seal(content, _binding(caller), core.reactor.seconds() + LIFETIME_SECONDS)


def redeem(core: Core, ticket: str, caller: Caller | None) -> tuple[str, Peer]:
    """The session's own name, and what its client said at the handshake."""
    try:
        name, revision, capabilities, client = core.sealer.open(
            ticket, _binding(caller), core.reactor.seconds()
        )
    except BadSeal as error:
        raise unknownSession(str(error)) from None
    return name, Peer(REVISIONS[revision], capabilities, client, DEFAULT_LOG_LEVEL)


def unknownSession(reason: str) -> HTTPError:
    return HTTPError(404, f"the session is unknown: {reason}; send initialize again")


def _binding(caller: Caller | None) -> list[Any]:
    return ["session", caller and caller.name]


def _fits(capabilities: JSON) -> bool:
    """Whether they are small, and can be read back, as 1e999 cannot."""
    try:
        text = canonical(capabilities)
        parse(text.decode())
    except (ValueError, RecursionError):
        return False
    return len(text) <= _ROOM


def _essentials(peer: Peer) -> JSON:
    return {
        name: {part: {} for part in parts if peer.declares(name, part)}
        for name, parts in _NEEDED.items()
        if peer.declares(name)
    }
