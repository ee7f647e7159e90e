"""What a connection needs for TLS, whom it trusts, and what to say when that fails."""

import os
from functools import cache
from importlib.util import find_spec
from typing import Any

from .._async.internals import trustingAlso


def requireTLS(scheme: str) -> None:
    if not (find_spec("OpenSSL") and find_spec("service_identity")):
        raise ValueError(f"{scheme} needs TLS support; install twisted-mcp[tls]")


def clientTLS(host: str, trustRoot: Any = None) -> Any:
    """The options for each TLS connection that we make. `trustRoot` replaces `usualTrust`."""
    requireTLS("this connection")
    from twisted.internet.ssl import optionsForClientTLS

    return optionsForClientTLS(host, usualTrust() if trustRoot is None else trustRoot)


def usualTrust() -> Any:
    """The authorities that OpenSSL's variables name, or else all that this machine should trust."""
    from twisted.internet.ssl import platformTrust

    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return platformTrust()
    return trustingAlso(platformTrust(), _furtherTrust())


@cache
def _furtherTrust() -> Any:
    from twisted.internet.ssl import Certificate, trustRootFromCertificates

    from .._platform.authorities import furtherAuthorities

    return trustRootFromCertificates(map(Certificate.load, furtherAuthorities()))


def isUntrusted(error: object) -> bool:
    """Whether `error` says that a certificate has an unknown authority, or another name.

    It goes by the text, since Twisted often wraps the error and pyOpenSSL may not be installed.
    """
    described = f"{error} {error!r}"
    return "certificate verify failed" in described or "VerificationError" in described


def explained(text: str, error: object, takesTrustRoot: bool = True) -> str:
    """`text`, which describes `error`, with the remedy if that is about a certificate."""
    if not isUntrusted(error):
        return text
    other = ", or give trustRoot" if takesTrustRoot else ""
    remedy = f"name its authority's file in SSL_CERT_FILE{other}"
    return f"its certificate is not trusted for this name ({text}); {remedy}"
