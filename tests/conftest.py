from .support import schemas


def pytest_terminal_summary(terminalreporter):
    if schemas.FOLDER is None:
        terminalreporter.write_line(
            "Messages were not checked against the official schemas: MCP_SCHEMA_DIR is not set."
        )
