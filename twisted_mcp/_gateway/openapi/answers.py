"""A response as a tool's result. It is never held to the document's schema."""

import re
from base64 import b64encode
from contextlib import suppress
from email.message import Message
from functools import cache
from http.client import responses

from ..._client.concealing import concealed, spellingsOf
from ..._client.http.fetching import Fetcher
from ..._fetch.cleartext import namesSecret
from ..._toolset.tools import toolError
from ..._wire.codec import JSON, decode, encode
from ..._wire.errors import ProtocolError
from .bodies import isJSON, isText

_LONGEST_ERROR = 20_000
_NEVER_BY_CHANCE = 12
_MAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+")
_QUERY_VALUE = re.compile(r'=[^\s"&<>]+')
# Some words stand between a name and its key, as in `{"name": "X-Key", "value": ...}`.
_LAST_NAME = re.compile(r"(?is).*(?<![\w-])(?!(?:value|basic)\b)([\w-]+)")
_LABEL_CHARACTERS = 64


def resultOf(status: int, headers: dict[str, str], data: bytes, uri: str, fetcher: Fetcher) -> JSON:
    """`uri` names a file that is no image or sound. `fetcher` knows the keys to hide."""
    hidden = fetcher.spellings()
    label = Message()
    label["content-type"] = headers.get("content-type", "application/octet-stream")
    mediaType = label.get_content_type()
    text = _textIn(data, mediaType, label.get_content_charset() or "utf-8-sig")
    heading = f"HTTP {status} {responses.get(status, '')}".strip()
    notes = [
        concealed(f"{name}: {headers[name.lower()]}", hidden)
        for name in ("Retry-After", "Location", "Link")
        if name.lower() in headers
    ]
    # The others say that the request was done, or need not be.
    if status >= 300 and status not in (303, 304):
        if status < 400 and "location" in headers:
            notes.append("This was not followed; call the tool for that address, if there is one.")
        if text is None and (isText(mediaType) or isJSON(mediaType)):
            text = data.decode(errors="replace")
        body = f"({len(data)} bytes of {mediaType})" if text is None else concealed(text, hidden)
        if len(body) > _LONGEST_ERROR:
            body = body[:_LONGEST_ERROR] + "..."
        return toolError("\n".join([heading, *notes, "", body]).strip())
    result: JSON = {"content": []}
    if text is None:
        # An API that repeats a request does so whatever bytes were in its body.
        data = _withoutKeys(data.decode("latin-1"), fetcher.secrets(), hidden).encode("latin-1")
        kind, letters = mediaType.partition("/")[0], b64encode(data).decode()
        if kind in ("image", "audio"):
            result["content"].append({"type": kind, "data": letters, "mimeType": mediaType})
        else:
            resource = {"uri": uri, "mimeType": mediaType, "blob": letters}
            result["content"].append({"type": "resource", "resource": resource})
    elif text:
        text = _withoutKeys(text, fetcher.secrets(), hidden)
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


def _withoutKeys(text: str, secrets: list[str], spellings: set[str]) -> str:
    """A good answer is data, and some of what we take for keys may be a part of it."""
    if not (found := [each for each in spellings if each in text]):
        return text
    keys = [each for each in secrets if not _MAIL_ADDRESS.fullmatch(each)]
    long = {it for each in keys for it in spellingsOf(each, _NEVER_BY_CHANCE)}
    if short := {it for each in keys for it in spellingsOf(each, 1)}.intersection(found) - long:
        text = _withoutLabelled(text, short)
    # A link to the next page repeats even a short one.
    return _QUERY_VALUE.sub(lambda it: concealed(it[0], found), concealed(text, long))


def _withoutLabelled(text: str, keys: set[str]) -> str:
    """Hides those that follow a name such as "token"."""
    isLabel = cache(namesSecret)

    def shown(key: re.Match[str]) -> str:
        label = _LAST_NAME.match(text, max(key.start() - _LABEL_CHARACTERS, 0), key.start())
        return concealed(key[0], keys) if label and isLabel(label[1]) else key[0]

    return re.sub("|".join(map(re.escape, sorted(keys, key=len, reverse=True))), shown, text)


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
