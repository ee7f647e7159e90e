"""Bearer tokens for Streamable HTTP."""

from ._transport.auth.jwt import JWT
from ._transport.auth.tokenfile import TokenFile
from ._transport.http.guard import Bearer

__all__ = ["JWT", "Bearer", "TokenFile"]
