"""What must change in a message because it passes a gateway, or from one era to the other."""

from typing import Any

from msgspec.structs import replace

from ..._client.errors import HTTPFailure
from ..._client.members import lenient
from ..._client.retryafter import waitInWords
from ..._client.session.tasks import TASKS
from ..._server.requests.request import ClientRequest
from ..._toolset.caller import Peer
from ..._wire.codec import JSON, quoted
from ..._wire.errors import (
    BUSY,
    FORBIDDEN,
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    PARSE_ERROR,
    RATE_LIMITED,
    UNSUPPORTED_VERSION,
    ProtocolError,
    ResourceNotFound,
    mayHaveRun,
)
from ..._wire.messages import (
    CALL_MARK,
    CAPABILITIES,
    CLIENT_INFO,
    LOG_LEVEL,
    SERVER_INFO,
    VERSION,
    present,
)
from ..._wire.revisions import NEWEST_HANDSHAKE

# These are about one hop. So is a task of revision 2025-11-25, which the gateway follows itself.
RELATED_TASK = "io.modelcontextprotocol/related-task"
_OWN_META = frozenset(
    {VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL, CALL_MARK, RELATED_TASK, "progressToken"}
)
_OWN_RESULT_META = frozenset({SERVER_INFO, RELATED_TASK})
_OWN_PARAMS = frozenset({"requestState", "inputResponses", "task"})
_OWN_ERRORS = (FORBIDDEN, HEADER_MISMATCH, UNSUPPORTED_VERSION)
TRY_AGAIN = (BUSY, RATE_LIMITED)
# These say of a request that it was not taken up.
_REFUSALS = (
    *(PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, MISSING_CAPABILITY),
    *_OWN_ERRORS,
)
_OLD_NOT_FOUND = -32002
_VIEWS = "io.modelcontextprotocol/ui"
_MODES = {"elicitation": ("form", "url"), "sampling": ("context", "tools")}
_WITH_VIEWS: JSON = {"extensions": {_VIEWS: {"mimeTypes": ["text/html;profile=mcp-app"]}}}
# A connection that only lists speaks for whoever may come, as some tools are listed only for a
# client that could answer them. One that is shared could not tell whom a question is for.
ANY_CLIENT = Peer(
    NEWEST_HANDSHAKE,
    {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}, **_WITH_VIEWS},
)
ALL_CLIENTS = Peer(NEWEST_HANDSHAKE, _WITH_VIEWS)


def paramsOf(request: ClientRequest) -> JSON:
    """A request's parameters, without those that were meant for the gateway itself."""
    params = request.params.copy()
    params.pop("_meta", None)
    if not _OWN_PARAMS.isdisjoint(params):
        params = {name: value for name, value in params.items() if name not in _OWN_PARAMS}
    if not _OWN_META.issuperset(request.meta):
        params["_meta"] = {name: it for name, it in request.meta.items() if name not in _OWN_META}
    return params


def withoutRoots(peer: Peer) -> Peer:
    if "roots" not in peer.capabilities:
        return peer
    others = {name: it for name, it in peer.capabilities.items() if name != "roots"}
    return replace(peer, capabilities=others)


def offeredFor(peer: Peer) -> JSON:
    """What a handshake-era upstream is told: those of the client's capabilities that cross."""
    offered: JSON = {
        name: {mode: {} for mode in modes if peer.declares(name, mode)}
        for name, modes in _MODES.items()
        if peer.declares(name)
    }
    if offered.get("elicitation") == {}:
        offered["elicitation"] = {"form": {}}
    if peer.declares("roots"):
        # It is we who announce a change, having asked before each call.
        offered["roots"] = {"listChanged": True}
    if peer.declares("extensions", _VIEWS):
        offered["extensions"] = {_VIEWS: peer.capabilities["extensions"][_VIEWS]}
    return offered


def statelessMeta(peer: Peer, extensions: JSON) -> JSON:
    """What a stateless upstream is told of the client, whose `extensions` the gateway adds to."""
    capabilities, own = peer.capabilities, lenient(peer.capabilities, "extensions", dict)
    if not peer.revision.stateless:
        capabilities = peer.revision.knownOf(capabilities)
        capabilities.pop("tasks", None)
        own = {name: value for name, value in own.items() if name != TASKS}
    if extensions or "extensions" in capabilities:
        capabilities = capabilities | {"extensions": own | extensions}
    meta: JSON = {CAPABILITIES: capabilities}
    if type(client := peer.client) is dict and "name" in client and "version" in client:
        meta[CLIENT_INFO] = client
    if peer.logLevel is not None:
        meta[LOG_LEVEL] = peer.logLevel
    return meta


def statelessAnswers(peer: Peer, answers: JSON) -> JSON:
    return {
        key: answer
        for key, answer in answers.items()
        # A client can send an answer that nobody has asked for.
        if type(answer) is not dict or "roots" not in answer or peer.declares("roots")
    }


def canAnswer(peer: Peer, question: Any) -> bool:
    return _lacking(peer, question) is None


def checkQuestions(peer: Peer, questions: JSON) -> None:
    """Raises `ProtocolError` unless the client may be sent each of them."""
    for question in questions.values():
        if (lacking := _lacking(peer, question)) is not None:
            method = lenient(question, "method", str) if type(question) is dict else question
            reason = f"the upstream asked for {quoted(method)}, which this client does not offer it"
            raise ProtocolError(MISSING_CAPABILITY, reason, {"requiredCapabilities": lacking})


def _lacking(peer: Peer, question: Any) -> JSON | None:
    """The capability that a question needs and the client has not declared, if there is one."""
    if type(question) is not dict:
        return {}
    method, params = question.get("method"), lenient(question, "params", dict)
    if method == "roots/list":
        return None if peer.declares("roots") else {"roots": {}}
    if method == "sampling/createMessage":
        if params.get("tools") is None and params.get("toolChoice") is None:
            return None if peer.declares("sampling") else {"sampling": {}}
        return None if peer.declares("sampling", "tools") else {"sampling": {"tools": {}}}
    if method != "elicitation/create":
        return {}
    mode = "url" if params.get("mode") == "url" else "form"
    fields = lenient(lenient(params, "requestedSchema", dict), "properties", dict).values()
    isRich = any(type(each) is dict and each.get("type") == "array" for each in fields)
    isOffered = mode in offeredFor(peer).get("elicitation", ())
    isShown = isOffered and (peer.revision.richForms or not isRich)
    return None if isShown else {"elicitation": {mode: {}}}


def questionParams(question: JSON) -> JSON:
    params = lenient(question, "params", dict)
    # The id is for a notice that is not relayed, and the token is of the upstream's connection.
    kept = {name: value for name, value in params.items() if name not in ("elicitationId", "_meta")}
    meta = {
        name: it for name, it in lenient(params, "_meta", dict).items() if name not in _OWN_META
    }
    return kept | present(_meta=meta or None)


def resultFor(request: ClientRequest, result: JSON, isGuarded: bool) -> JSON:
    """An upstream's result as ours. It `isGuarded` if not everyone may have it."""
    meta: Any = result.get("_meta", False)
    if meta is not False and (type(meta) is not dict or not _OWN_RESULT_META.isdisjoint(meta)):
        del result["_meta"]
        if type(meta) is dict and not _OWN_RESULT_META.issuperset(meta):
            result["_meta"] = {key: it for key, it in meta.items() if key not in _OWN_RESULT_META}
    if request.method == "resources/read" and "contents" in result:
        result = {"ttlMs": 0, "cacheScope": "private", **result}
        if isGuarded:
            result["cacheScope"] = "private"
    return result


def afterWork(error: ProtocolError, isOfLaterRequest: bool) -> ProtocolError:
    """An error of a call that is under way, which must not look as if nothing had been done."""
    if error.code in TRY_AGAIN:
        return mayHaveRun(error)
    if isOfLaterRequest and error.code in _REFUSALS and "may have" not in error.message:
        return ProtocolError(error.code, f"{error.message}; the call may have run", error.data)
    return error


def errorFor(request: ClientRequest, error: ProtocolError, label: str) -> ProtocolError:
    if error.code in _OWN_ERRORS:
        # It is about the gateway's own request, which nothing that the client does can mend.
        return ProtocolError(INTERNAL_ERROR, f"{label} refused the gateway: {error}", error.data)
    namesURI = type(error.data) is dict and error.data.keys() == {"uri"}
    if request.method == "resources/read" and (
        error.code == _OLD_NOT_FOUND or (error.code == INVALID_PARAMS and namesURI)
    ):
        missing = ResourceNotFound(request.params["uri"], error.message)
        if error.data is not None:
            missing.data = error.data | missing.data if type(error.data) is dict else error.data
        return missing
    given = error.data.get("retryAfter") if isinstance(error.data, dict) else error.data
    if error.retryAfter is None or (isinstance(error.data, dict) and given is error.retryAfter):
        return error
    # It came in a header, which does not pass. It must not displace anything in the data.
    if given is not None:
        return ProtocolError(error.code, error.message + waitInWords(error.retryAfter), error.data)
    data = (error.data or {}) | {"retryAfter": error.retryAfter}
    return ProtocolError(error.code, error.message, data)


def refusalToRetry(error: Exception, wait: float, words: str) -> ProtocolError:
    """For a call that has not run, and whose upstream has said when it may be tried again."""
    isLimited = isinstance(error, HTTPFailure) and error.status == 429
    return ProtocolError(RATE_LIMITED if isLimited else BUSY, words, {"retryAfter": wait})
