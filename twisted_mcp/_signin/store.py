"""Encrypted records that outlast a process, and values that are sealed with the same key.

The store has a random key of its own. Its first record holds the format's version, and that key,
encrypted under each of the server's secrets. So a new secret changes one record, and loses nothing.
"""

import hmac
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from hashlib import scrypt
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .._server.parts import CannotStart
from .._server.sealing import SECRET_VARIABLE
from .._wire.codec import JSON, dumps, parse
from .tables import SQLiteTables, Tables

FORMAT = 1
FOR_EVER = 1e12
_SALT_BYTES = 16
_NONCE = bytes(12)


class Store:
    """JSON values by kind and key. Neither a key nor a value can be read without a secret.

    Its coroutines raise `ProtocolError` while the file or Redis cannot be used. Each opens the
    store if need be, and the other methods work only once it is open.
    """

    def __init__(self, tables: Tables, secrets: Sequence[str], clock: Any) -> None:
        """With no `secrets` the key lies in the tables as it is, until there is one."""
        self._tables = tables
        self._secrets = secrets
        self._clock = clock
        self._key = b""

    async def open(self, isServer: bool = True) -> None:
        """Read the key, which a server then keeps under its secrets. Raises `CannotStart`."""
        while True:
            old = await self._tables.get("format", "key")
            if not old and not isServer:
                raise CannotStart(f"{self._tables} has no logins; name what the server uses")
            head: JSON = parse(old) if old else {"format": FORMAT, "salt": text(os.urandom(16))}
            if head["format"] > FORMAT:
                raise CannotStart(
                    f"{self._tables} has logins in format {head['format']}, and this release "
                    f"reads up to {FORMAT}; upgrade twisted-mcp"
                )
            key, locked = self._relock(head["salt"].encode(), head.get("keys", []), isServer)
            new = dumps(head | {"keys": locked})
            if not isServer or await self._tables.swap("format", "key", old, new, FOR_EVER):
                self._key = key
                return

    async def ready(self) -> None:
        if not self._key:
            await self.open()

    async def close(self) -> None:
        await self._tables.close()

    async def get(self, kind: str, key: str) -> Any:
        """The value, or `None`."""
        await self.ready()
        return await self._read(kind, self.digest(kind, key))

    async def values(self, kind: str) -> list[Any]:
        """All of that kind, which takes a read for each."""
        await self.ready()
        found = [await self._read(kind, place) for place in await self._tables.keys(kind)]
        return [each for each in found if each is not None]

    async def change(
        self, kind: str, key: str, edit: Callable[[Any], Any], seconds: float = FOR_EVER
    ) -> Any:
        """Atomically replace a value by `edit(value)`, keep that for `seconds`, and give it.

        `None` stands for no value. `edit` is called again if another has changed it meanwhile.
        A value that stays the same is not written, and keeps its time.
        """
        await self.ready()
        place = self.digest(kind, key)
        while True:
            old = await self._tables.get(kind, place)
            before = dumps(value := self.unseal(old, ["record", place]))
            if dumps(value := edit(value)) == before:
                return value
            new = "" if value is None else self.seal(value, ["record", place], seconds)
            expires = self._clock.seconds() + seconds
            if await self._tables.swap(kind, place, old, new, expires):
                return value

    def seal(self, value: Any, binding: Any, seconds: float = FOR_EVER) -> str:
        """Text for a URL, which only `unseal` can read, with the same `binding`, and in time."""
        plain = dumps([int(self._clock.seconds() + seconds), value])
        return _encrypt(self._openKey(), plain.encode(), dumps(binding))

    def unseal(self, sealed: str, binding: Any) -> Any:
        """The value, or `None` if it is not ours, is for something else, or has expired."""
        if (plain := _decrypt(self._openKey(), sealed, dumps(binding))) is None:
            return None
        expires, value = parse(plain.decode())
        return value if self._clock.seconds() < expires else None

    def digest(self, *parts: Any) -> str:
        """Text that stands for `parts`, and that nobody else can make."""
        return text(hmac.digest(self._openKey(), b"digest" + dumps(parts).encode(), "sha256"))

    def _openKey(self) -> bytes:
        if not self._key:
            raise RuntimeError("the store is not open; await its ready() first")
        return self._key

    async def _read(self, kind: str, place: str) -> Any:
        return self.unseal(await self._tables.get(kind, place), ["record", place])

    def _relock(self, salt: bytes, locked: list[str], isServer: bool) -> tuple[bytes, list[str]]:
        """The key, and its copies for our secrets. The copies are in order, the newest first."""
        # Slow to derive, since a secret may be one that a person thought of.
        locks = [scrypt(os.fsencode(it), salt=salt, n=2**13, r=8, p=1) for it in self._secrets]
        # Whoever can write to Redis could put a key of their own there, so it needs a secret.
        keyless = [bytes(32)] if isinstance(self._tables, SQLiteTables) else []
        key, newer = self._key or os.urandom(32), list[str]()
        for copy in locked:
            if found := next(filter(None, (_decrypt(it, copy) for it in locks + keyless)), None):
                key = found
                break
            # A process that still has the old secret must not take away the new one's copy.
            newer.append(copy)
        if locked and newer == locked:
            remedy = f"set {SECRET_VARIABLE} to that one"
            if isServer and self._secrets:
                remedy = (
                    f"add that to {SECRET_VARIABLE} for one start, as in NEW,OLD, or delete them "
                    "to begin afresh"
                )
            raise CannotStart(
                f"the logins in {self._tables} are encrypted with another secret; {remedy}"
            )
        return key, newer + [_encrypt(lock, key) for lock in locks or keyless]


def text(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()


def _cipher(key: bytes, salt: bytes) -> AESGCM:
    # A key for each value: strangers can have us seal more than one key's random nonces allow.
    return AESGCM(hmac.digest(key, b"cipher" + salt, "sha256"))


def _encrypt(key: bytes, plain: bytes, binding: str = "") -> str:
    # With a first byte of zero the text starts with a letter, so cannot pass for a flag.
    salt = b"\0" + os.urandom(_SALT_BYTES - 1)
    return text(salt + _cipher(key, salt).encrypt(_NONCE, plain, binding.encode()))


def _decrypt(key: bytes, sealed: str, binding: str = "") -> bytes | None:
    try:
        data = urlsafe_b64decode(sealed + "==")
        salt, rest = data[:_SALT_BYTES], data[_SALT_BYTES:]
        # The decoder skips what it does not know, and a value must have only one spelling.
        isExact = text(data) == sealed
        return _cipher(key, salt).decrypt(_NONCE, rest, binding.encode()) if isExact else None
    except (ValueError, InvalidTag):
        return None
