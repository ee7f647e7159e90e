"""Lists that come in pages."""

from .._wire.codec import JSON, encode, quoted
from .._wire.errors import METHOD_NOT_FOUND, ProtocolError
from .errors import BadReply
from .members import member, objects
from .session import Session

MAX_PAGES = 10_000
# How many messages of the largest size a whole list may fill.
_MAX_MESSAGES = 4

# For each kind: its method, and the member that names an item.
_LISTS = {
    "tools": ("tools/list", "name"),
    "prompts": ("prompts/list", "name"),
    "resources": ("resources/list", "uri"),
    "resourceTemplates": ("resources/templates/list", "uriTemplate"),
    "skills": ("skills/list", "uri"),
}


async def everything(session: Session, kind: str) -> list[JSON]:
    """All the items of a kind. A server that lacks the kind has none."""
    method, key = _LISTS[kind]
    items: list[JSON] = []
    cursors: set[str] = set()
    room = limit = _MAX_MESSAGES * session.settings.maxMessageBytes
    params: JSON = {}
    while True:
        try:
            page = await session.request(method, params)
        except ProtocolError as error:
            if error.code == METHOD_NOT_FOUND and not cursors:
                return []
            raise
        for item in objects(page, kind):
            member(item, key, str)
            items.append(item)
        # Old servers write an empty cursor for "no more"; the stateless revision forbids that.
        if page.get("nextCursor") in ((None,) if session.revision.stateless else (None, "")):
            return items
        cursor = member(page, "nextCursor", str)
        if cursor in cursors:
            raise BadReply(f"{method} would never end: the cursor {quoted(cursor)} came twice")
        cursors.add(cursor)
        room -= len(encode(page))
        if len(cursors) >= MAX_PAGES:
            raise BadReply(f"{method} had not ended after {MAX_PAGES} pages")
        if room < 0:
            raise BadReply(f"{method} had not ended after {limit} bytes; raise maxMessageBytes")
        params = {"cursor": cursor}
