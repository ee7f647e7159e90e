"""What the gateway's client takes for an MCP server."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from twisted.internet.defer import Deferred, succeed

from ..._client.errors import BadReply, Disconnected, Unreached, Unsent, notingRefusal
from ..._client.http.fetching import Fetcher
from ..._client.session.session import Session
from ..._fetch.origin import headersOf
from ..._schema.shape import Mismatch
from ..._toolset.tools import toolError
from ..._wire.codec import JSON, copied, quoted
from ..._wire.errors import METHOD_NOT_FOUND, ProtocolError
from ..._wire.messages import SUBSCRIPTION_ID, notification, present, resultReply
from ..._wire.revisions import STATELESS
from .answers import resultOf
from .catalog import Catalog
from .keys import Keys
from .operation import Request
from .redirects import SAFE_METHODS, followed

_MAX_ANSWER_BYTES = 2**23


class APITransport:
    """Answers a session's requests from `catalog`, and makes its calls through `fetcher`.

    `keys` gives those that are in use now, which a login can change.
    """

    # As over HTTP, each request stands alone, and silence is no reason to begin afresh.
    hasHeaders = True

    def __init__(
        self, session: Session, catalog: Catalog, fetcher: Fetcher, keys: Callable[[], Keys]
    ) -> None:
        self._session = session
        self._catalog = catalog
        self._fetcher = fetcher
        self._keys = keys
        self._hasOwnCredentials = session.settings.conceal is not None
        self._open: dict[int, Deferred[Any]] = {}

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        id, session = message["id"], self._session
        if message["method"] == "subscriptions/listen":
            # It stays open, and nothing ever changes.
            agreed = {"_meta": {SUBSCRIPTION_ID: id}, "notifications": {"toolsListChanged": True}}
            session.receive(notification("notifications/subscriptions/acknowledged", agreed), 0)
            return
        work = self._open[id] = Deferred.fromCoroutine(
            self._answer(message["method"], message["params"])
        )
        work.addCallback(
            lambda it: session.receive(resultReply(id, it | {"resultType": "complete"}), 0)
        )
        work.addErrback(lambda failure: session.fail(id, failure))
        work.addBoth(self._ended, id)

    def post(self, message: JSON, caller: Hashable = None) -> Deferred[None]:
        return succeed(None)

    def abandon(self, id: int) -> bool:
        if id in self._open:
            self._open.pop(id).cancel()
        return True

    def suspects(self, error: Exception) -> list[int]:
        return []

    def listen(self) -> Deferred[None]:
        return succeed(None)

    def close(self) -> Deferred[None]:
        return self._fetcher.close().addBoth(
            lambda _: Deferred.fromCoroutine(self._fetcher.finish())
        )

    def _ended(self, outcome: object, id: int) -> None:
        self._open.pop(id, None)

    async def _answer(self, method: str, params: JSON) -> JSON:
        if method == "server/discover":
            return present(
                supportedVersions=[STATELESS.name],
                capabilities={"tools": {"listChanged": True}},
                instructions=self._catalog.instructions,
            )
        if method == "tools/list":
            # The session takes a caller's credentials out of a message in place.
            tools = self._catalog.tools
            return {"tools": copied(tools) if self._hasOwnCredentials else tools}
        if method != "tools/call":
            raise ProtocolError(METHOD_NOT_FOUND, f"a web API has no method {quoted(method)}")
        label = f"tool {quoted(params['name'])}"
        if params["name"] not in self._catalog.operations:
            return toolError(f"{label} is not in the API's document")
        operation = self._catalog.operations[params["name"]]
        try:
            request = operation.request(params.get("arguments") or {})
        except Mismatch as mismatch:
            return toolError(f"{label}: {mismatch.explain('argument', 'the input')}")
        except RecursionError:
            return toolError(f"{label}: the input is nested too deeply")
        response = await self._send(request, operation.onward)
        data, isSafe = bytearray(), request.method in SAFE_METHODS
        try:
            await self._fetcher.read(response, _MAX_ANSWER_BYTES, data)
        except (BadReply, Disconnected):
            # Of a refusal, the status and the start of the body are all that is passed on anyway.
            if response.code < 400:
                return toolError(
                    f"{label} was answered with HTTP {response.code}, but the body broke off, "
                    f"cannot be decoded, or is over {_MAX_ANSWER_BYTES // 2**20} MiB; "
                    + (
                        "ask for less"
                        if isSafe
                        else "the API took the request, so do not repeat it"
                    )
                )
        uri = f"openapi:{params['name']}"
        return resultOf(response.code, headersOf(response), bytes(data), uri, isSafe, self._keys())

    async def _send(self, request: Request, onward: Callable[[str], str | None]) -> Any:
        fetcher, method, headers = self._fetcher, request.method, request.headers
        # Twisted sends a DELETE again if its connection is lost, unless it has a body.
        body = request.body if method in SAFE_METHODS else request.body or b""
        with notingRefusal():
            try:
                _, response = await followed(
                    fetcher, method, request.url, headers, body, True, onward
                )
            except Unreached as error:
                raise Unsent(str(error)) from None
            if response.code == 401 and self._hasOwnCredentials:
                # The gateway then tells the caller where to give others.
                fetcher.discard(response)
                raise fetcher.refusal(response, "")
        return response
