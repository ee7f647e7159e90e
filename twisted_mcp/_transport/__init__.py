"""Bytes to and from a server: lines, stdio, sockets and HTTP."""
