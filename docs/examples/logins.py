"""A web service that logs each of its users in to an MCP server. Start at `oauthFor`."""

from urllib.parse import parse_qs, urlsplit

from twisted.internet.defer import Deferred
from twisted.web.resource import Resource

from twisted_mcp.client import OAuth


class UserStore:
    """One user's part of a table. Each method may also be a coroutine function."""

    # Across processes, use a lock that ends with its holder, such as a database's advisory lock.
    locks: set[tuple[str, str]] = set()

    def __init__(self, user, table):
        self.user, self.table = user, table

    def load(self, key):
        return self.table.get((self.user, key))

    def save(self, key, text):
        if text is None:
            self.table.pop((self.user, key), None)
        else:
            self.table[self.user, key] = text

    def tryLock(self, name):
        if (self.user, name) in self.locks:
            return None
        self.locks.add((self.user, name))
        return lambda: self.locks.remove((self.user, name))


class Callback(Resource):
    """Serves https://app.example.com/callback."""

    isLeaf = True
    waiting: dict[tuple[str, str], Deferred[str]] = {}

    def userOf(self, request):
        return request.getSession().user  # However your service knows who is calling.

    def render_GET(self, request):
        # By user as well as state, or one user could get another to finish their login.
        answer = self.waiting.get((self.userOf(request), stateIn(request.uri.decode())))
        if answer is None or answer.called:
            request.setResponseCode(400)
            return b"No login is under way."
        answer.callback(request.uri.decode())
        return b"You can close this page."


def stateIn(url):
    return parse_qs(urlsplit(url).query).get("state", [""])[0]


def oauthFor(user, table, callback, sendToUser):
    async def browser(page):
        answer = callback.waiting[user, stateIn(page)] = Deferred[str]()
        try:
            await sendToUser(page)
            return await answer
        finally:
            del callback.waiting[user, stateIn(page)]

    return OAuth(
        browser=browser,
        store=UserStore(user, table),
        redirectURL="https://app.example.com/callback",
        clientMetadataURL="https://app.example.com/client.json",
    )
