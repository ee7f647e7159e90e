"""The address that a client used, from the headers that a proxy has added.

Anyone can send these, so they only word the URLs in our answer to that same request. They never
say who is calling, and a forwarded host counts only if the server answers to it.
"""

import re
from collections.abc import Callable

from .request import HTTPRequest

# One pair of the first element of `Forwarded` (RFC 7239). Proxies often leave out the quotes.
_PAIR = re.compile(r'\s*([\w-]+)=(?:"([^"]*)"|([^;,\s]*))\s*(?:;|(?=,|$))')
_PREFIX = re.compile(r"(/[\w~%.@:+-]+)+", re.ASCII)
_PORT = re.compile(r":[0-9]+$")
_DEFAULT_PORTS = {"http": "80", "https": "443"}


def publicOrigin(request: HTTPRequest, answersTo: Callable[[str], bool]) -> str:
    """Such as `https://example.com:8443`."""
    forwarded = _forwarded(request.header("forwarded") or "")
    proto = _first(request, "x-forwarded-proto") or forwarded.get("proto", "")
    isSecure = proto.lower() == "https" or _first(request, "x-forwarded-ssl").lower() == "on"
    scheme = "https" if isSecure or request.isSecure() else "http"
    host = _first(request, "x-forwarded-host") or forwarded.get("host", "")
    if not (host and answersTo(host)):
        host = request.header("host") or "localhost"
    port = _first(request, "x-forwarded-port")
    if _PORT.match(f":{port}") and port != _DEFAULT_PORTS[scheme] and not _PORT.search(host):
        host += f":{port}"
    return f"{scheme}://{host}"


def strippedPrefix(request: HTTPRequest) -> str:
    """What a proxy has taken off the front of the path, such as `/shop`."""
    prefix = _first(request, "x-forwarded-prefix").rstrip("/")
    return prefix if _PREFIX.fullmatch(prefix) else ""


def _first(request: HTTPRequest, name: str) -> str:
    """Each proxy on the way adds an item, so the first is the client's own."""
    return (request.header(name) or "").partition(",")[0].strip()


def _forwarded(header: str) -> dict[str, str]:
    pairs, at = {}, 0
    while found := _PAIR.match(header, at):
        pairs[found[1].lower()], at = found[2] or found[3] or "", found.end()
    return pairs
