"""Bearer tokens for Streamable HTTP."""

from ._auth.introspection import Introspection
from ._auth.jwt import JWT
from ._auth.tokenfile import TokenFile
from ._http.authentication import Bearer

__all__ = ["JWT", "Bearer", "Introspection", "TokenFile"]
