"""Runs the model, the server and one host, and prints what reached the model.

The tests start this in a new network namespace, with a plan in JSON as its argument.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.programs import freePort, running

from .launchers import HOSTS
from .model import Model, serving


def run(host, executable, ip, transport, server, calls):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "a host could reach a network"
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    home = Path.home()
    project = home / "project"
    project.mkdir()
    launcher, dialect = HOSTS[host]
    model = Model(dialect, calls)
    with ExitStack() as stack:
        modelUrl = stack.enter_context(serving(model))
        if transport == "http":
            port = freePort()
            endpoint = f"tcp:{port}:interface=127.0.0.1"
            command = [server[0], "-n", "--pidfile=", *server[1:], "--http", endpoint]
            stack.enter_context(running(command, port, cwd=project, stdout=sys.stderr))
            server = f"http://127.0.0.1:{port}/mcp"
        arguments, variables = launcher(home, modelUrl, server)
        subprocess.run(
            [executable, *arguments],
            cwd=project,
            env=os.environ | variables,
            stdout=sys.stderr,
            check=True,
        )
    return {"offered": model.offered, "results": model.results, "requests": model.requests}


if __name__ == "__main__":
    json.dump(run(**json.loads(sys.argv[1])), sys.stdout)
