"""`twistd mcp --http` as a child process, and a plain client for it."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from ..support.programs import TWISTD, freePort, running
from ..support.schemas import STATELESS
from ..support.wire import statelessMeta

TOOLSET = "tests.http.toolset:tools"


def command(*flags, toolset=TOOLSET):
    return [TWISTD, "-n", "--pidfile=", "mcp", "--toolset", toolset, *map(str, flags)]


@contextmanager
def serving(*flags, toolset=TOOLSET, **options):
    """Yields the process, which has a `port` and a `url`."""
    port = freePort()
    with running(command("--http", port, *flags, toolset=toolset), port, **options) as process:
        process.port, process.url = port, f"http://127.0.0.1:{port}/mcp"
        yield process


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=30))


def post(connection, method, params, headers=None):
    """Send a stateless request, and give the response with its body unread."""
    params = params | {"_meta": statelessMeta(progressToken=1) | params.get("_meta", {})}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    mirrors = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": method}
    mirrors |= {"Content-Type": "application/json", "Mcp-Name": params.get("name", "")}
    connection.request("POST", "/mcp", body, mirrors | (headers or {}))
    return connection.getresponse()


def call(port, name, headers=None, **arguments):
    """The status and the body."""
    with connect(port) as connection:
        response = post(connection, "tools/call", {"name": name, "arguments": arguments}, headers)
        return response.status, response.read().decode()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
