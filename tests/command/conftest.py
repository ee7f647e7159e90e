from types import SimpleNamespace

import pytest

from tests.support.programs import TWISTD, freePort, isListening, running, waitFor

from .running import TOOLSET


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """One server for all these tests, which is quicker than starting each one."""
    folder = tmp_path_factory.mktemp("daemon")
    linesPort, httpPort, tokens = freePort(), freePort(), folder / "tokens"
    tokens.write_text("opensesame-opensesame ann\n")
    tokens.chmod(0o600)
    command = [TWISTD, "-n", "--pidfile=", f"--logfile={folder}/log", "mcp", *TOOLSET]
    command += ["--listen", f"unix:{folder}/s", "--listen", str(linesPort)]
    command += ["--http", f"tcp:{httpPort}:interface=127.0.0.1", "--token-file", str(tokens)]
    with running(command, httpPort):
        waitFor(lambda: (folder / "s").exists() and isListening(linesPort))
        yield SimpleNamespace(socket=folder / "s", linesPort=linesPort, httpPort=httpPort)


@pytest.fixture
def daemon(served):
    """The server's endpoint for JSON lines."""
    return f"unix:{served.socket}"


@pytest.fixture
def guardedURL(served):
    """The server's URL, which takes the token `opensesame-opensesame`."""
    return f"http://127.0.0.1:{served.httpPort}/mcp"
