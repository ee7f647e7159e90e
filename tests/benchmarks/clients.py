"""Our client and the official one, each making concurrent calls to our server over stdio."""

import subprocess

from tests.support.programs import environment

from .contenders import MCP, OURS, PEER_PYTHON, PYTHON, SERVERS, commandOf
from .figures import Figure, Target

CONTENDERS = (OURS, MCP)
ROUNDS = 5
FIGURES = {
    "client": Figure("client: concurrent calls a second", [Target(10, MCP)], higherIsBetter=True)
}


def measure(name, quick):
    python = PYTHON if name == OURS else PEER_PYTHON
    command = [python, SERVERS.with_name("callers.py"), name, "1" if quick else "5"]
    finished = subprocess.run(
        [*command, *commandOf(OURS)], env=environment(), capture_output=True, text=True, timeout=120
    )
    assert finished.returncode == 0, finished.stderr
    return {"client": float(finished.stdout)}
