import signal

from .support import schemas


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the children that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter):
    if schemas.FOLDER is None:
        terminalreporter.write_line(
            "Messages were not checked against the official schemas: MCP_SCHEMA_DIR is not set."
        )
