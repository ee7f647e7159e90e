import pytest

from twisted_mcp.client import OAuth, connect, login

from .mocks import Issuer, Reactor, Server, follow


class World:
    """One user, with a folder of logins, and a server with its issuer."""

    def __init__(self, folder):
        self.folder, self.reactor, self._mocks = folder, Reactor(), []
        self.issuer = self.add(Issuer)
        self.server = self.add(Server, self.issuer)

    def add(self, kind, *arguments):
        self._mocks.append(kind(self.reactor, *arguments))
        return self._mocks[-1]

    def oauth(self, **options):
        return OAuth(**{"store": self.folder} | options)

    def connect(self, oauth, **options):
        return connect(self.server.url, oauth=oauth, reactor=self.reactor, **options)

    async def call(self, tool="read", **options):
        """The scopes that the server saw, in a call by a new client with these OAuth options."""
        async with await self.connect(self.oauth(**options)) as client:
            return (await client.call(tool)).text

    def login(self, **options):
        oauth = self.oauth(**{"browser": follow} | options)
        return login(self.server.url, oauth, reactor=self.reactor)

    def close(self):
        for mock in self._mocks:
            mock.port.stopListening()


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path / "logins")
    yield world
    world.close()
