"""The methods of the Skills extension, and the watch on its folders."""

from twisted.internet.defer import Deferred

from ..._async.threads import Threads
from ..._async.timers import Timer
from ..._server.catalog import authorize
from ..._server.extensions import Extension
from ..._server.host import ExtensionHost
from ..._server.requests.methodtable import Era, Method
from ..._server.requests.request import ClientRequest
from ..._wire.codec import JSON, quoted
from ..._wire.errors import INVALID_PARAMS, ProtocolError
from ..._wire.messages import required
from .entries import Directory, Skill
from .folder import SkillFolder

IDENTIFIER = "io.modelcontextprotocol/skills"
LOOK_SECONDS = 2.0
_LONGEST_REST = 60.0
# A rest is this many times as long as the look before it, so a large folder costs little too.
_REST_PER_LOOK = 50


class Skills(Extension):
    """Answers from the catalog's entries, and has those follow the disk while the server runs."""

    label = "skills"

    def __init__(self, host: ExtensionHost) -> None:
        self._host = host
        # Its own, so that a disk that hangs takes no thread from a handler.
        self._thread = Threads(host.reactor, 1)
        self._timer = Timer(host.reactor, lambda: Deferred.fromCoroutine(self._look()))
        self._isRunning = False

    def capabilities(self, era: Era) -> JSON:
        return {IDENTIFIER: {"directoryRead": True}} if self._folders() else {}

    def methods(self) -> list[Method]:
        # None has a target, since clients send no `Mcp-Name` header with these.
        return [
            Method("skills/list", self._list),
            Method("skills/get", self._get),
            Method("resources/directory/read", self._readDirectory),
        ]

    async def start(self) -> None:
        self._isRunning = True
        self._timer.set(LOOK_SECONDS)

    async def stop(self) -> None:
        self._isRunning = False
        self._timer.cancel()
        self._thread.stop()

    def _list(self, request: ClientRequest) -> JSON:
        return self._host.page(Skill.kind, request)

    def _get(self, request: ClientRequest) -> JSON:
        manifest = self._named(request, Skill.kind, "the SKILL.md of a skill")
        return {"skill": manifest} | self._host.cacheHints(request)

    def _readDirectory(self, request: ClientRequest) -> JSON:
        directory = self._named(request, Directory.kind, "a directory of a skill")
        return self._host.pageOf("resources", request, directory["resources"])

    def _named(self, request: ClientRequest, kind: str, what: str) -> JSON:
        uri = required(request.params, "uri", str)
        entry = self._host.entry(kind, uri.removesuffix("/") if kind == Directory.kind else uri)
        if entry is None:
            reason = f"{quoted(uri, 200)} is not {what}; list the skills to see what there is"
            raise ProtocolError(INVALID_PARAMS, reason)
        authorize(request, entry)
        return entry.definition

    def _folders(self) -> list[SkillFolder]:
        return self._host.toolsetData(Skills)

    async def _look(self) -> None:
        began = self._host.reactor.seconds()
        for folder in self._folders():
            try:
                readings = await self._thread.run(folder.scan)
                problems = folder.apply(readings) if self._isRunning else []
            except Exception as error:
                problems = [f"{folder.root}: {error}"]
            if not self._isRunning:
                return
            folder.report(problems)
        rest = _REST_PER_LOOK * (self._host.reactor.seconds() - began)
        self._timer.set(min(max(rest, LOOK_SECONDS), _LONGEST_REST))
