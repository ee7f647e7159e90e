"""Where logins are kept, and how several clients share them."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import sha256
from typing import Any, Protocol

import attrs
from twisted.internet.defer import CancelledError, Deferred, maybeDeferred

from ..._async.once import Once
from ..._async.timers import sleep
from ..errors import LoginFailed
from . import records
from .addresses import canonical, queryOf
from .folderstore import FolderStore
from .records import Login, Tokens

# A server could name a new issuer each time.
_MAX_LOGINS = 8
_POLL_SECONDS = 0.1
# Longer than the few requests that are made under the lock on a record.
_RECORD_PATIENCE = 180.0
# By how much a record may grow when its tokens are replaced.
_GROWTH_BYTES = 2**14

# The logins that have yet to be saved, by the spent tokens that a store still has in their place.
# Whichever client of this process reads those is given their successor.
_unsaved: dict[Tokens | None, Login] = {}


class TokenStore(Protocol):
    """Keeps one user's logins. A key is a server's URL, and the text holds secrets.

    Each method may answer at once, return a Deferred or be a coroutine function. Whatever one
    raises becomes the `__cause__` of a `LoginFailed`.
    """

    def load(self, key: str) -> Any:
        """The text that was last saved, or `None`."""

    def save(self, key: str, text: str | None) -> Any:
        """Replace the text in one step. `None` deletes it.

        It is also called before each refresh, with the text unchanged, to see that saving works.
        """

    def tryLock(self, name: str) -> Any:
        """Take a lock and give a function that frees it, or give `None` if it is held.

        It must exclude everyone who uses the same logins, in this process too. Across
        processes, use one that ends with its holder, such as a database's advisory lock.
        """


class MemoryTokenStore:
    """A `TokenStore` that ends with its process."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._held: set[str] = set()

    def load(self, key: str) -> str | None:
        return self._texts.get(key)

    def save(self, key: str, text: str | None) -> None:
        if text is None:
            self._texts.pop(key, None)
        else:
            self._texts[key] = text

    def tryLock(self, name: str) -> Callable[[], None] | None:
        if name in self._held:
            return None
        self._held.add(name)
        return lambda: self._held.remove(name)


class Logins:
    """One URL's logins in a store, one for each resource and issuer.

    A query can name a tenant, so URLs that differ in it share a record, and never a login.

    There are two locks. The one on the record is held to change it, and across a refresh, so that
    a refresh token is spent once. The one on the browser is held while a person logs in. They are
    apart so that nobody who needs only a refresh waits for a person.
    """

    def __init__(self, reactor: Any, store: TokenStore, url: str) -> None:
        self._reactor = reactor
        self._store = store
        self._server = canonical(url)
        self._query = queryOf(url)
        # The query may hold a key, so it is not stored.
        self._digest = sha256(json.dumps(sorted(self._query)).encode()).hexdigest()
        self._lockedUntil: Once[None] | None = None

    async def all(self) -> list[Login]:
        """The latest comes first."""
        return [latest(each) for each in await self._load() if self._isOurs(each)]

    async def find(self, like: Login) -> Login | None:
        """What is now stored for the same resource and issuer."""
        return next((each for each in await self.all() if each.key == like.key), None)

    async def keep(self, login: Login) -> Login:
        """The caller holds `recordLock`."""
        login = attrs.evolve(login, query=self._digest)
        others = [each for each in await self.all() if each.key != login.key]
        await self._replace([login, *others][:_MAX_LOGINS])
        return login

    async def makeRoom(self) -> Callable[[], None]:
        """Show that a longer record can be saved. Call what it gives just before that is done.

        The caller holds `recordLock`.
        """
        text = await self._use(self._store.load, self._server)
        await self._use(self._store.save, self._server, text)
        if not isinstance(self._store, FolderStore):
            return lambda: None
        size = len(text or "") + _GROWTH_BYTES
        free: Callable[[], None] = await self._use(self._store.reserve, self._server, size)
        return free

    @contextmanager
    def replacing(self, stored: Login, successor: Login) -> Iterator[None]:
        """Meanwhile, whoever in this process reads `stored` gets `successor`."""
        _unsaved[stored.tokens] = successor
        try:
            yield
        finally:
            _unsaved.pop(stored.tokens, None)

    async def forget(self) -> None:
        """The caller holds `recordLock`."""
        await self._replace([])

    async def discardRecord(self) -> None:
        """Delete a record that cannot be read, with whatever it had for other queries."""
        await self._use(self._store.save, self._server, None)

    def recordLock(self, isNeedless: Callable[[], bool] = lambda: False) -> Any:
        """It gives whether it is held, since the wait ends early once it `isNeedless`."""
        return self._locked(self._server, _RECORD_PATIENCE, isNeedless)

    def stayLockedUntil(self, ended: Once[None]) -> None:
        """For the holder of `recordLock`, whose work may go on after it has left."""
        self._lockedUntil = ended

    def browserLock(self, patience: float) -> Any:
        return self._locked(f"{self._server} browser", patience, lambda: False)

    def _isOurs(self, login: Login) -> bool:
        if login.query is None:
            # Its resource is all that tells whose it is, until it is next stored.
            return queryOf(login.resource) <= self._query
        return login.query == self._digest

    async def _replace(self, ours: list[Login]) -> None:
        logins = ours + [each for each in await self._load() if not self._isOurs(each)]
        text = records.dump(self._server, logins) if logins else None
        await self._use(self._store.save, self._server, text)

    async def _load(self) -> list[Login]:
        text = await self._use(self._store.load, self._server)
        try:
            return [] if text is None else records.load(self._server, text)
        except records.Unreadable as error:
            remedy = "upgrade" if isinstance(error, records.TooNew) else "log out, and in again"
            problem = f"the stored login for {self._server} cannot be read: {error}; {remedy}"
            raise LoginFailed(problem) from error

    @asynccontextmanager
    async def _locked(
        self, name: str, patience: float, isNeedless: Callable[[], bool]
    ) -> AsyncIterator[bool]:
        deadline, free = self._reactor.seconds() + patience, None
        while not isNeedless() and (free := await self._use(self._store.tryLock, name)) is None:
            if self._reactor.seconds() >= deadline:
                raise LoginFailed(
                    f"another client has been logging in to {self._server} for {patience:g} s; "
                    "finish that login, or end it"
                )
            await sleep(self._reactor, _POLL_SECONDS)
        try:
            yield free is not None
        finally:
            if free is not None:
                await self._unlock(name, free)

    async def _unlock(self, name: str, free: Callable[[], object]) -> None:
        ended = self._lockedUntil
        if name == self._server and ended is not None and not ended.happened:
            ended.wait().addCallback(lambda _: Deferred.fromCoroutine(self._unlock(name, free)))
            return
        # What was done under the lock stands, even if the lock has been lost.
        with suppress(LoginFailed):
            await self._use(free)

    async def _use(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return await maybeDeferred(method, *arguments)
        except CancelledError:
            raise
        except Exception as error:
            # A database's error may quote the text that it was given, with the tokens in it.
            cause = error if isinstance(error, OSError) else f"it raised {type(error).__name__}"
            raise LoginFailed(f"the store of logins cannot be used: {cause}") from error


def latest(stored: Login) -> Login:
    """`stored`, or its successor if this process has one that it has not yet saved."""
    return _unsaved.get(stored.tokens, stored)
