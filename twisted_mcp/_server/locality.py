"""Telling this machine from others."""

import os
import socket
import stat
import sys
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from typing import Any

import msgspec

from .party import RELAYED_VARIABLE


@lru_cache(maxsize=64)
def isLoopback(host: str) -> bool:
    """Whether `host` is an IP address that only this machine has."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    # A socket that takes both families gives an IPv4 peer as ::ffff:127.0.0.1.
    mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
    return (mapped or address).is_loopback


def remoteHost(address: Any) -> str | None:
    """The host of a Twisted address, unless only this machine can have that address."""
    host = getattr(address, "host", None)
    return None if host is None or isLoopback(host) else str(host)


def remotePeer(transport: Any) -> str | None:
    """The other machine that `transport` leads to, if it leads to one.

    Under the PROXY protocol the peer is whoever the sender names, so the sender counts too.
    """
    found = remoteHost(transport.getPeer())
    # That marks a `ProtocolWrapper`, whose module is too large to load for its class alone.
    if found is None and hasattr(transport, "wrappedProtocol"):
        return remotePeer(transport.transport)
    return found


class Accepted(msgspec.Struct, frozen=True):
    """A connection that a listener has taken, with its peer if that is another machine."""

    remote: str | None


def acceptedOn(*descriptors: int) -> Accepted | None:
    """The connection that a launcher such as inetd has put there, where pipes are expected."""
    for descriptor in descriptors:
        if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and (found := _accepted(descriptor)):
            return found
    return None


def areHosts(input: int, output: int) -> bool:
    """Whether they are this process's stdin and stdout, and lead to no listener's clients."""
    # Where one was closed at launch, its number may since have gone to another file.
    areStandard = (input, output) == (0, 1) and sys.__stdin__ and sys.__stdout__
    return bool(areStandard) and not (os.environ.get(RELAYED_VARIABLE) or acceptedOn(0, 1))


def _accepted(descriptor: int) -> Accepted | None:
    if sys.platform == "win32":
        # There, a socket is no descriptor.
        return None
    wasBlocking = os.get_blocking(descriptor)
    opened = socket.socket(fileno=descriptor)
    try:
        if opened.family is getattr(socket, "AF_UNIX", None):
            # A host that uses a socket pair in place of pipes, as Node does, gives it no name.
            return Accepted(None) if opened.getsockname() else None
        host = str(opened.getpeername()[0])
        return Accepted(None if isLoopback(host) else host)
    except OSError:
        return Accepted("a peer that has left")
    finally:
        opened.detach()
        # Under a default timeout, looking at a socket makes it non-blocking.
        os.set_blocking(descriptor, wasBlocking)
