"""What processes need in order to work together: one secret, and to be the same server."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from .._fetch.cleartext import requireEncrypted
from .._server.parts import CannotStart
from .._server.portrait import Portrait
from .._server.sealing import SECRET_VARIABLE
from ..interfaces import BusLike
from .redis import Command
from .redisaddress import DEFAULT_PREFIX, Address

# Replaces the portrait if it is the expected one, and gives what was there. It has a hash, and not
# a string, so as to need no command that the store of tasks does not.
_SWAP = """
local found = redis.call('HGET', KEYS[1], 'portrait') or ''
if found == ARGV[1] then redis.call('HSET', KEYS[1], 'portrait', ARGV[2]) end
return found
"""


class SharingSettings(Protocol):
    """A view of a `Server`."""

    redis: str | None
    bus: BusLike | None
    secrets: Sequence[str]
    allowUnencrypted: bool


def checkSharing(settings: SharingSettings) -> None:
    """Raises `ValueError` for settings under which processes could not work together."""
    if not settings.secrets:
        raise ValueError(
            f"processes that share a bus must share a secret; set {SECRET_VARIABLE} in each to the "
            "same long random text, such as the output of `openssl rand -hex 32`"
        )
    if settings.redis is not None:
        if (address := Address.parse(settings.redis)).credentials:
            scheme = "rediss" if address.tls else "redis"
            requireEncrypted("Redis's password", scheme, address.host, settings.allowUnencrypted)
        if find_spec("txredisapi") is None:
            raise ValueError("Redis needs txredisapi; install twisted-mcp with its extra `redis`")


async def claim(ours: Portrait, command: Command, address: Address) -> None:
    """Record whose the default prefix is. Whoever names it in the URL may always have it."""
    if address.prefix != DEFAULT_PREFIX:
        return
    key, expected = f"{address.prefix}:server", ""
    while (found := await command("EVAL", _SWAP, 1, key, expected, ours.dump())) != expected:
        if found and not address.namesPrefix and not ours.resembles(theirs := Portrait.load(found)):
            raise CannotStart(
                f"{address} is in use by {theirs}, and this seems to be another; add ?prefix=NAME "
                "to the URL, with a name of its own or, if it is that server, "
                f"?prefix={DEFAULT_PREFIX}"
            )
        expected = found
