"""What the client needs for TLS, and what it says when that fails."""

from importlib.util import find_spec

from .._async.tls import isUntrusted


def requireTLS(scheme: str) -> None:
    if not (find_spec("OpenSSL") and find_spec("service_identity")):
        raise ValueError(f"{scheme} needs TLS support; install twisted-mcp[tls]")


def explained(text: str, error: object) -> str:
    """`text`, which describes `error`, with the remedy if that is about a certificate."""
    if isUntrusted(error):
        return (
            f"its certificate is not trusted for this name ({text}); "
            "name its authority's file in SSL_CERT_FILE, or give trustRoot"
        )
    return text
