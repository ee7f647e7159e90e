"""Values that pass through a client and must come back unchanged."""

import hmac
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from math import ceil
from typing import Any

from .._wire.codec import canonical, parse

SECRET_VARIABLE = "TWISTED_MCP_SECRET"
# So that every server of a process reads what the others sealed.
_PROCESS_KEY = os.urandom(32)


class BadSeal(ValueError):
    """A sealed value was changed, has expired, or belongs to something else."""


def configuredSecrets() -> list[str]:
    """The secrets in the environment, separated by commas: the first signs, and any verifies."""
    return [each.strip() for each in os.environ.get(SECRET_VARIABLE, "").split(",") if each.strip()]


class Sealer:
    """HMAC-SHA256 over a value, its expiry, and a `binding` that is not sent along."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self._keys = [os.fsencode(secret) for secret in secrets] or [_PROCESS_KEY]

    def seal(self, value: Any, binding: Any, expires: float) -> str:
        body = _text(canonical([ceil(expires), value]))
        return f"{body}.{_signature(self._keys[0], body, canonical(binding))}"

    def open(self, sealed: str, binding: Any, now: float) -> Any:
        body, _, signature = sealed.rpartition(".")
        bound = canonical(binding)
        if not sealed.isascii() or not any(
            hmac.compare_digest(signature, _signature(key, body, bound)) for key in self._keys
        ):
            raise BadSeal(
                "it was not issued for this request and caller, or the secret has changed"
            )
        expires, value = parse(urlsafe_b64decode(body + "==").decode())
        if now > expires:
            raise BadSeal("it has expired")
        return value


def _signature(key: bytes, body: str, binding: bytes) -> str:
    return _text(hmac.digest(key, body.encode() + b"." + binding, "sha256"))


def _text(data: bytes) -> str:
    return urlsafe_b64encode(data).rstrip(b"=").decode()
