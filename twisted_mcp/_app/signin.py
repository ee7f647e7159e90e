"""Signing in as a Site and an operator use it. Each call finds the server's present `Authority`."""

from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from twisted.internet.defer import Deferred
from twisted.web.pages import notFound
from twisted.web.resource import IResource, Resource
from twisted.web.server import NOT_DONE_YET
from zope.interface import implementer

from .._async.providers import Provider, Renders
from .._http.authentication import METADATA_PATH, Bearer
from .._toolset.caller import IVerifiesCheaply
from ..interfaces import ITokenVerifier
from .assembler import Assembler
from .assembly import Assembly
from .server import Server, assemblerOf


@implementer(ITokenVerifier, IVerifiesCheaply)
class _Verifier:
    """Stands for the verifier of whichever life the server is in."""

    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler

    def verify(self, token: str) -> Any:
        return _authorityOf(self._assembler).tokens.verify(token)


def bearerOf(server: Server) -> Bearer:
    signIn = server.signIn
    assert signIn is not None
    return Bearer(
        _Verifier(assemblerOf(server)),
        resource=signIn.resource,
        issuers=signIn.issuer,
        scopes=signIn.scopes,
        scopeImplies=signIn.scopeImplies,
    )


def refuseLateSignIn(parts: Assembly) -> None:
    """For a server with an `MCPResource` that was made before it had `signIn`."""
    if parts.signIn is not None:
        raise ValueError("give the server its signIn before you make an MCPResource of it")


class SignInResource(Resource, Provider):  # type: ignore[misc]
    """The root of a Site whose server has `signIn`. `HTTPService` has one already.

    It serves `/sign-in/` and `/.well-known/oauth-authorization-server`, and `root` all else.
    The resource's metadata is also at its standard path, which is outside the endpoint's.
    """

    def __init__(self, server: Server, root: IResource | Renders | None = None) -> None:
        super().__init__()
        self._assembler = assemblerOf(server)
        if server.signIn is None:
            raise ValueError("SignInResource needs a server that has signIn=SignIn(...)")
        self._endpoint = urlsplit(server.signIn.resource).path.rstrip("/")
        self._root = notFound(message="There is nothing at this path.") if root is None else root

    def getChildWithDefault(self, path: bytes, request: Any) -> Any:
        whole = request.path.decode("latin-1")
        if _authorityOf(self._assembler).serves(whole):
            return self
        # So that it sees the whole path, as the root that it was.
        request.postpath.insert(0, request.prepath.pop())
        if whole.rstrip("/") == METADATA_PATH + self._endpoint:
            below = (self._endpoint + METADATA_PATH).split("/")[1:]
            request.postpath[:] = map(unquote_to_bytes, below)
        return self._root

    def render(self, request: Any) -> int:
        start = self._assembler.current().lifecycle.start
        Deferred.fromCoroutine(_authorityOf(self._assembler).serve(request, start))
        return NOT_DONE_YET


def signOut(server: Server, name: str) -> Deferred[int]:
    """End at once every login of the person with that address, and give how many there were.

    Their credentials for upstreams are deleted.
    """
    from .._signin import people

    assembler = assemblerOf(server)

    async def end() -> int:
        await assembler.current().lifecycle.start()
        logins, _ = await people.signOut(_authorityOf(assembler).store, name)
        return logins

    return Deferred.fromCoroutine(end())


def _authorityOf(assembler: Assembler) -> Any:
    if (authority := assembler.current().signIn) is None:
        raise ValueError("nobody signs in at this server; it has no signIn=SignIn(...)")
    return authority
