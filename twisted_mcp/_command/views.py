"""The views of any server's tools: how `list` shows them, and what `check` finds wrong."""

from collections.abc import Iterator

from .._client.client import Client
from .._client.errors import BadReply
from .._client.members import lenient, objects
from .._wire.codec import JSON, quoted
from .._wire.errors import ProtocolError
from .portability import Finding

_MIME_TYPE = "text/html;profile=mcp-app"
# A server may keep its views, and the tools that are only for them, from a client without this.
SHOWS_VIEWS: JSON = {"io.modelcontextprotocol/ui": {"mimeTypes": [_MIME_TYPE]}}

Problem = tuple[str, str]


def viewLines(tool: JSON) -> Iterator[str]:
    ui = _uiOf(tool)
    if "resourceUri" in ui:
        yield f"[view: {ui['resourceUri']}]"
    if ui.get("visibility") == ["app"]:
        yield "[only a view may call it]"
    elif ui.get("visibility") == ["model"]:
        yield "[only the model may call it]"


async def viewFindings(client: Client, tools: list[JSON]) -> list[Finding]:
    """Reads each view once, as a host would."""
    findings = []
    pages: dict[str, list[Problem]] = {}
    for tool in tools:
        ui = _uiOf(tool)
        problems = list(_linkProblems(ui))
        if (uri := lenient(ui, "resourceUri", str)).startswith("ui://"):
            if uri not in pages:
                pages[uri] = await _pageProblems(client, uri)
            problems += pages[uri]
        findings += [Finding(f"tool {quoted(tool['name'])}", *each) for each in problems]
    return findings


def _uiOf(item: JSON) -> JSON:
    return lenient(lenient(item, "_meta", dict), "ui", dict)


def _linkProblems(ui: JSON) -> Iterator[Problem]:
    if "resourceUri" in ui and not lenient(ui, "resourceUri", str).startswith("ui://"):
        yield f"its view is at {quoted(ui['resourceUri'], 200)}", "serve it at a ui:// URI"
    audiences = lenient(ui, "visibility", list)
    if "visibility" in ui and not (audiences and all(it in ("model", "app") for it in audiences)):
        yield (
            "its visibility is not one that hosts know",
            'make it a list of "model", "app" or both',
        )
    for name in sorted(ui.keys() & {"csp", "permissions"}):
        yield f'it has "{name}", which hosts do not read on a tool', "put that on its view"


async def _pageProblems(client: Client, uri: str) -> list[Problem]:
    view = f"its view {quoted(uri, 200)}"
    try:
        contents = objects(await client.request("resources/read", {"uri": uri}), "contents")
    except (ProtocolError, BadReply) as error:
        return [(f"{view} cannot be read: {error}", "serve it, or correct resourceUri")]
    page = contents[0] if contents else {}
    if not (lenient(page, "text", str).strip() or lenient(page, "blob", str)):
        return [(f"{view} is empty", "serve a whole HTML document")]
    # Hosts compare it as a string, so another spelling of the same type fails too.
    if page.get("mimeType") != _MIME_TYPE:
        kind = quoted(page["mimeType"], 200) if "mimeType" in page else "no type"
        return [(f"{view} is served as {kind}", f"give it the MIME type {_MIME_TYPE}")]
    return []
