"""The certificate authorities that pyOpenSSL would not find by itself."""

import os
import ssl

from . import MACOS, WINDOWS


def furtherAuthorities() -> list[bytes]:
    """Each in DER form: those that Python knows, as from Windows' store, and Mozilla's.

    Windows fetches a public authority only when its own TLS first meets it, and macOS keeps them
    where OpenSSL does not look. A system that has a list for OpenSSL gets none, since its operator
    may have struck some out.
    """
    paths = ssl.get_default_verify_paths()
    if not (MACOS or WINDOWS) and (paths.cafile or (paths.capath and _hasFiles(paths.capath))):
        return []
    import certifi

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.load_verify_locations(certifi.where())
    return context.get_ca_certs(binary_form=True)


def _hasFiles(folder: str) -> bool:
    return any(files for _, _, files in os.walk(folder))
