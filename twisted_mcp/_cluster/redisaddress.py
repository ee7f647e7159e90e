"""What a Redis URL says."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs

from .._fetch.tls import clientTLS

DEFAULT_PREFIX = "twisted_mcp"
_FORM = "redis://[[user]:password@]host[:port][/database][?prefix=name], or rediss://...[&ca=FILE]"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@attrs.frozen
class Address:
    """Where a Redis is, how to log in to it, and the prefix of our keys there."""

    host: str
    port: int
    tls: bool
    credentials: tuple[str, ...] = attrs.field(repr=False)
    database: int
    prefix: str
    namesPrefix: bool
    authority: str | None

    @classmethod
    def parse(cls, url: str) -> Self:
        # No message quotes the URL, which may hold a password.
        try:
            parts = urlsplit(url.strip())
            options = dict(parse_qsl(parts.query))
            prefix = options.pop("prefix", None)
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            address = cls(
                parts.hostname or "",
                parts.port or 6379,
                parts.scheme == "rediss",
                (user, password) if user else (password,) if password else (),
                int(parts.path.strip("/") or 0),
                prefix or DEFAULT_PREFIX,
                prefix is not None,
                options.pop("ca", None),
            )
        except ValueError:
            raise ValueError(f"the Redis URL must be like {_FORM}") from None
        unknown = options or parts.fragment or "@" in parts.query
        if parts.scheme not in ("redis", "rediss") or not address.host or unknown:
            raise ValueError(f"the Redis URL must be like {_FORM}")
        if address.authority and not address.tls:
            raise ValueError("the Redis URL has ca=, which is for TLS; begin it with rediss://")
        return address

    @property
    def channel(self) -> str:
        # Publishing ignores the database, so the channel names it.
        return f"{self.prefix}:events:{self.database}"

    def endpoint(self, reactor: Any) -> Any:
        from twisted.internet import endpoints, ssl

        plain = endpoints.HostnameEndpoint(reactor, self.host, self.port)
        if not self.tls:
            return plain
        trusted = None
        if self.authority is not None:
            try:
                found = _CERTIFICATE.findall(Path(self.authority).read_bytes())
            except OSError as error:
                raise ValueError(f"the Redis URL's ca= cannot be read: {error}") from None
            if not found:
                raise ValueError(f"{self.authority} holds no certificate in PEM form")
            trusted = ssl.trustRootFromCertificates(map(ssl.Certificate.loadPEM, found))
        return endpoints.wrapClientTLS(clientTLS(self.host, trusted), plain)

    def withoutPassword(self, text: str) -> str:
        """Redis quotes the arguments of a command that it does not know."""
        password = self.credentials[-1] if self.credentials else ""
        return text.replace(f"'{password}'", "'...'") if password else text

    def __str__(self) -> str:
        return f"Redis at {self.host}:{self.port}"
