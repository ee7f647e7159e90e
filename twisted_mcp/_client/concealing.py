"""Taking our own credentials out of what another party says."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus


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
