"""What must change in a message because it passes a gateway, or from one era to the other."""

from typing import Any

from .._client.members import lenient
from .._client.tasks import TASKS
from .._server.request import ClientRequest
from .._toolset.answers import NO_ANSWER
from .._toolset.caller import Peer
from .._wire.codec import JSON
from .._wire.errors import (
    FORBIDDEN,
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    UNSUPPORTED_VERSION,
    ProtocolError,
    ResourceNotFound,
)
from .._wire.messages import CAPABILITIES, CLIENT_INFO, LOG_LEVEL, SERVER_INFO, VERSION, present

# These are about one hop.
_OWN_META = frozenset({VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL, "progressToken"})
_OWN_PARAMS = frozenset({"requestState", "inputResponses", "task"})
_OWN_ERRORS = (FORBIDDEN, HEADER_MISMATCH, UNSUPPORTED_VERSION)
_OLD_NOT_FOUND = -32002


def paramsOf(request: ClientRequest) -> JSON:
    """A request's parameters, without those that were meant for the gateway itself."""
    params = request.params.copy()
    params.pop("_meta", None)
    if not _OWN_PARAMS.isdisjoint(params):
        params = {name: value for name, value in params.items() if name not in _OWN_PARAMS}
    if not _OWN_META.issuperset(request.meta):
        params["_meta"] = {name: it for name, it in request.meta.items() if name not in _OWN_META}
    return params


def statelessMeta(peer: Peer, extensions: JSON) -> JSON:
    """What a stateless upstream is told of the client, whose `extensions` the gateway adds to."""
    capabilities, own = peer.capabilities, lenient(peer.capabilities, "extensions", dict)
    if not peer.revision.stateless:
        lacking = peer.revision.unknownCapabilities | {"tasks"}
        capabilities = {name: it for name, it in capabilities.items() if name not in lacking}
        own = {name: value for name, value in own.items() if name != TASKS}
    if extensions or "extensions" in capabilities:
        capabilities = capabilities | {"extensions": own | extensions}
    meta: JSON = {CAPABILITIES: capabilities}
    if type(client := peer.client) is dict and "name" in client and "version" in client:
        meta[CLIENT_INFO] = client
    if peer.logLevel is not None:
        meta[LOG_LEVEL] = peer.logLevel
    return meta


def statelessAnswers(answers: JSON) -> JSON:
    """That era has no way to answer with an error. For a form, this is the nearest."""
    return {
        key: {"action": "cancel", **answer}
        if type(answer) is dict and NO_ANSWER in answer
        else answer
        for key, answer in answers.items()
    }


def canAnswer(peer: Peer, question: JSON) -> bool:
    method, params = question["method"], lenient(question, "params", dict)
    if method == "elicitation/create" and params.get("mode") == "url":
        return peer.declares("elicitation", "url")
    if method == "elicitation/create":
        return peer.declares("elicitation", "form") or (
            peer.declares("elicitation") and not peer.declares("elicitation", "url")
        )
    if method == "sampling/createMessage":
        return peer.declares("sampling", *["tools"] * ("tools" in params))
    return method == "roots/list" and peer.declares("roots")


def statelessQuestion(question: JSON) -> JSON:
    params = lenient(question, "params", dict)
    # The id is for a notice that this era lacks, and the token is of the upstream's connection.
    kept = {name: value for name, value in params.items() if name not in ("elicitationId", "_meta")}
    meta = {
        name: it for name, it in lenient(params, "_meta", dict).items() if name not in _OWN_META
    }
    return question | {"params": kept | present(_meta=meta or None)}


def resultFor(request: ClientRequest, result: JSON, isGuarded: bool) -> JSON:
    """An upstream's result as ours. It `isGuarded` if not everyone may have it."""
    meta: Any = result.get("_meta", False)
    if meta is not False and (type(meta) is not dict or SERVER_INFO in meta):
        del result["_meta"]
        if type(meta) is dict and len(meta) > 1:
            result["_meta"] = {name: value for name, value in meta.items() if name != SERVER_INFO}
    if request.method == "resources/read" and "contents" in result:
        result = {"ttlMs": 0, "cacheScope": "private", **result}
        if isGuarded:
            result["cacheScope"] = "private"
    return result


def errorFor(request: ClientRequest, error: ProtocolError, label: str) -> ProtocolError:
    if error.code in _OWN_ERRORS:
        # It is about the gateway's own request, which nothing that the client does can mend.
        return ProtocolError(INTERNAL_ERROR, f"{label} refused the gateway: {error}", error.data)
    namesURI = type(error.data) is dict and error.data.keys() == {"uri"}
    if request.method == "resources/read" and (
        error.code == _OLD_NOT_FOUND or (error.code == INVALID_PARAMS and namesURI)
    ):
        return ResourceNotFound(request.params["uri"], error.message)
    return error
