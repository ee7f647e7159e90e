"""What a Redis URL says."""

from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import attrs

_FORM = "redis://[[user]:password@]host[:port][/database][?prefix=name], or rediss://...[&ca=FILE]"


@attrs.frozen
class Address:
    host: str
    port: int
    tls: bool
    credentials: tuple[str, ...] = attrs.field(repr=False)
    database: int
    prefix: str
    authority: str | None

    @classmethod
    def parse(cls, url: str) -> Self:
        # No message quotes the URL, which may hold a password.
        try:
            parts = urlsplit(url.strip())
            options = dict(parse_qsl(parts.query))
            user, password = unquote(parts.username or ""), unquote(parts.password or "")
            address = cls(
                parts.hostname or "",
                parts.port or 6379,
                parts.scheme == "rediss",
                (user, password) if user else (password,) if password else (),
                int(parts.path.strip("/") or 0),
                options.pop("prefix", "twisted_mcp"),
                options.pop("ca", None),
            )
        except ValueError:
            raise ValueError(f"the Redis URL must be like {_FORM}") from None
        if parts.scheme not in ("redis", "rediss") or not address.host or options:
            raise ValueError(f"the Redis URL must be like {_FORM}")
        if address.authority and not address.tls:
            raise ValueError("the Redis URL has ca=, which is for TLS; begin it with rediss://")
        return address

    def endpoint(self, reactor: Any) -> Any:
        from twisted.internet import endpoints, ssl

        plain = endpoints.HostnameEndpoint(reactor, self.host, self.port)
        if not self.tls:
            return plain
        trusted = None
        if self.authority is not None:
            with open(self.authority, "rb") as file:
                trusted = ssl.Certificate.loadPEM(file.read())
        return endpoints.wrapClientTLS(ssl.optionsForClientTLS(self.host, trusted), plain)

    def __str__(self) -> str:
        return f"Redis at {self.host}:{self.port}"
