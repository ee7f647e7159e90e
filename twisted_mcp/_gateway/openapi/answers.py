"""A response as a tool's result. It is never held to the document's schema."""

from base64 import b64encode
from contextlib import suppress
from email.message import Message
from http.client import responses

from ..._toolset.tools import toolError
from ..._wire.codec import JSON, decode, encode
from ..._wire.errors import ProtocolError
from .bodies import isJSON, isText
from .keys import Keys

_LONGEST_ERROR = 20_000
_ELSEWHERE = "call the tool for that address, if there is one"
_MAYBE_DONE = "the request may have been done, so check before you repeat it"


def resultOf(
    status: int, headers: dict[str, str], data: bytes, uri: str, isSafe: bool, keys: Keys
) -> JSON:
    """`uri` names a file that is no image or sound. A request that `isSafe` only reads."""
    label = Message()
    label["content-type"] = headers.get("content-type", "application/octet-stream")
    mediaType = label.get_content_type()
    text = _textIn(data, mediaType, label.get_content_charset() or "utf-8-sig")
    heading = f"HTTP {status} {responses.get(status, '')}".strip()
    # The others say that the request was done, or need not be.
    isError = status >= 300 and status not in (303, 304)
    withoutKeys = keys.outOfError if isError else keys.outOfData
    notes = [
        f"{name}: {withoutKeys(headers[name.lower()])}"
        for name in ("Retry-After", "Location", "Link")
        if name.lower() in headers
    ]
    if isError:
        if status < 400 and "location" in headers:
            notes.append(f"This was not followed; {_ELSEWHERE if isSafe else _MAYBE_DONE}.")
        if text is None and (isText(mediaType) or isJSON(mediaType)):
            text = data.decode(errors="replace")
        body = f"({len(data)} bytes of {mediaType})" if text is None else withoutKeys(text)
        if len(body) > _LONGEST_ERROR:
            body = body[:_LONGEST_ERROR] + "..."
        return toolError("\n".join([heading, *notes, "", body]).strip())
    result: JSON = {"content": []}
    if text is None:
        # An API that repeats a request does so whatever bytes were in its body.
        data = withoutKeys(data.decode("latin-1")).encode("latin-1")
        kind, letters = mediaType.partition("/")[0], b64encode(data).decode()
        if kind in ("image", "audio"):
            result["content"].append({"type": kind, "data": letters, "mimeType": mediaType})
        else:
            resource = {"uri": uri, "mimeType": mediaType, "blob": letters}
            result["content"].append({"type": "resource", "resource": resource})
    elif text:
        text = withoutKeys(text)
        result["content"].append({"type": "text", "text": text})
        with suppress(ProtocolError, ValueError):
            if isJSON(mediaType):
                value = decode(text.encode())
                # What is nested too deeply to be sent on is still there as text.
                encode([[[[value]]]])
                result["structuredContent"] = value if type(value) is dict else {"result": value}
    if notes or not data:
        result["content"].append({"type": "text", "text": "\n".join([heading, *notes])})
    return result


def _textIn(data: bytes, mediaType: str, charset: str) -> str | None:
    if not data:
        return ""
    saysText = isText(mediaType) or isJSON(mediaType)
    if not saysText and (mediaType.startswith(("image/", "audio/", "video/")) or b"\0" in data):
        return None
    if mediaType == "application/pdf":
        return None
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (ValueError, LookupError):
        # As a file it keeps every byte.
        return None
