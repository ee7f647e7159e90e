"""Recognising a certificate that was refused."""


def isUntrusted(error: object) -> bool:
    """Whether `error` says that a certificate has an unknown authority, or another name.

    It goes by the text, since Twisted often wraps the error and pyOpenSSL may not be installed.
    """
    described = f"{error} {error!r}"
    return "certificate verify failed" in described or "VerificationError" in described
