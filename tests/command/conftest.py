import pytest

from tests.support.programs import TWISTD, freePort, running, waitFor

from .running import TOOLSET


@pytest.fixture(scope="package")
def daemon(tmp_path_factory):
    """The endpoint of one server for all these tests, which is quicker than starting each one."""
    folder = tmp_path_factory.mktemp("daemon")
    command = [TWISTD, "-n", "--pidfile=", f"--logfile={folder}/log", "mcp", *TOOLSET]
    with running([*command, "--listen", f"unix:{folder}/s"]):
        waitFor((folder / "s").exists)
        yield f"unix:{folder}/s"


@pytest.fixture
def guardedURL(tmp_path):
    """A server over HTTP that takes the token `opensesame-opensesame`."""
    port, tokens = freePort(), tmp_path / "tokens"
    tokens.write_text("opensesame-opensesame ann\n")
    tokens.chmod(0o600)
    command = [TWISTD, "-n", "--pidfile=", f"--logfile={tmp_path}/log", "mcp", *TOOLSET]
    flags = ["--http", f"tcp:{port}:interface=127.0.0.1", "--token-file", str(tokens)]
    with running([*command, *flags], port):
        yield f"http://127.0.0.1:{port}/mcp"
