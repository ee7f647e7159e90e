"""The rule that no credential leaves this machine unencrypted, unless the user allows it.

Whatever sends one asks `requireEncrypted` first: a request, a proxy's password, a login to Redis.
"""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import unquote, unquote_plus, urlsplit

# Nothing marks a header or a parameter as a credential, so we go by its name and its form.
_SECRET_PART = re.compile(
    "auth(?!or(?!i[sz]))|token|secret|passw|passphrase|passcode|credential|cookie|session"
    "|signature|assertion|bearer|jwt"
    "|(api|access|account|admin|app|client|license|master|private|service|subscription|user)key"
)
_SECRET_WORDS = frozenset({"key", "keys", "pass", "pwd", "pw", "pat", "sig", "code", "otp", "hmac"})
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These have such a word, and are known to hold no secret.
_PLAIN_NAME = re.compile(
    "(?i)((idempotency|partition|cache|country|language|region).?(key|code)|auth.?(user|email))$"
)
_SCHEME = re.compile(r"(?i)^\s*(bearer|basic|token|dpop)\s+(?=\S)")
_SECRET_FORM = re.compile(
    # A URL with a password, and a JWT.
    r"://[^/@\s:]*:[^/@\s]+@|\beyJ[\w-]{8,}\.[\w-]+\.[\w-]+"
    # The keys of some large services.
    r"|\b(sk[-_]|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AIza)[\w-]{20,}"
    # A member of a connection string, or of JSON.
    r'|(?i:password|pwd|secret|token|(api|account)[-_]?key)("\s*:\s*"|=)[^\s";&]+'
)


class Unencrypted(ValueError):
    """A credential was not sent, since others on the network could have read it."""


def isLoopback(host: str | None) -> bool:
    """Whether a connection to `host` stays on this machine, whatever a name server says."""
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    # Servers print 0.0.0.0 as their address, and a connection to it goes to loopback.
    return address.is_loopback or address.is_unspecified


def requireEncrypted(credential: str, scheme: str, host: str | None, isAllowed: bool) -> None:
    """Raises `Unencrypted` unless what `credential` describes may go to `host` by `scheme`."""
    if scheme not in ("https", "rediss") and not isAllowed and not isLoopback(host):
        raise Unencrypted(
            f"{credential} would go to {host} unencrypted; use {scheme}s://, or on a network "
            "that you trust, allow this with --allow-unencrypted (allowUnencrypted)"
        )


def credentialsIn(url: str, headers: Mapping[str, str]) -> dict[str, str]:
    """The secrets in a URL and in headers, each under words that say where it is."""
    found = {
        f"the header {name.strip()}": _SCHEME.sub("", value).strip()
        for name, value in headers.items()
        if namesSecret(name) or _SCHEME.match(value) or _SECRET_FORM.search(value)
    }
    parts = urlsplit(url)
    if inPath := _SECRET_FORM.search(unquote(parts.path)):
        found["the key in the URL's path"] = inPath[0]
    for parameter in parts.query.split("&"):
        name, _, value = parameter.partition("=")
        if namesSecret(unquote_plus(name)) or _SECRET_FORM.search(unquote_plus(value)):
            found[f"the URL's parameter {name}"] = value
    return {place: secret for place, secret in found.items() if secret}


def namesSecret(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    isLikely = _SECRET_PART.search(name.lower()) or not _SECRET_WORDS.isdisjoint(words)
    return bool(isLikely) and not _PLAIN_NAME.search(name.strip())
