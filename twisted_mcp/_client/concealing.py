"""Taking our own credentials out of what another party says."""

import html
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus

from .._fetch.cleartext import credentialsIn, namesSecret

# A shorter value is no secret worth the name, and would be found inside ordinary words.
SHORTEST_SECRET = 6
# A value this long is taken for a key, whatever it is called.
_KEY_LENGTH = 16
_MEMBER = re.compile(r'([\w.-]+)="?([^\s";,=][^\s";,]*)')


def secretsIn(url: str, headers: Mapping[str, str]) -> list[str]:
    """The credentials in a request, and the parts of them that a server may repeat alone."""
    found = list(credentialsIn(url, headers).values())
    for name, value in headers.items():
        if credentialsIn("", {name: value}):
            found += _partsOf(value)
    return found


def _partsOf(header: str) -> Iterator[str]:
    for name, value in _MEMBER.findall(header):
        if namesSecret(name) or len(value) >= _KEY_LENGTH:
            yield value
    if len(words := header.split()) != 2 or not re.fullmatch(r"[\w-]+", words[0]):
        return
    yield words[1]
    if words[0].lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(words[1]).decode().partition(":")
            # Some APIs take their key as the name, with any password or none.
            isName = len(password) < _KEY_LENGTH <= len(user) and "@" not in user
            yield from (user, password) if isName else (password,)


def concealed(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


def spellingsOf(secret: str, shortest: int) -> frozenset[str]:
    """As common libraries write it in JSON, a URL or a page.

    A pattern for them all could take quadratic time.
    One under `shortest` has none, since it would be found in texts that have nothing to do with it.
    """
    if len(secret) < shortest:
        return frozenset()
    plain = json.dumps(secret)[1:-1]
    inURLs = [quote(secret), quote(secret, safe=""), quote_plus(secret)]
    inLowerCase = [re.sub("%..", lambda found: found[0].lower(), each) for each in inURLs]
    php = plain.replace("/", r"\/")
    go = re.sub("[&<>]", lambda found: rf"\u{ord(found[0]):04x}", plain)
    dotNet = re.sub("[&<>+'`]", lambda found: rf"\u{ord(found[0]):04X}", plain)
    inHTML = html.escape(secret)
    # Each engine of templates also escapes some of base64's signs.
    inPages = [inHTML, inHTML.replace("+", "&#43;")] + [
        re.sub(signs, lambda found: f"&#x{ord(found[0]):X};", inHTML)
        for signs in ("/", "=", "[/=]", "[+]")
    ]
    return frozenset([secret, plain, php, go, dotNet, *inURLs, *inLowerCase, *inPages])
