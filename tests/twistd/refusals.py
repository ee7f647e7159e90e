"""What `twistd mcp` says to flags that it refuses, found without starting a process."""

import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import patch

import pytest

from twisted_mcp._twistd.plugin import Options, makeService


def refusalOf(flags, folder):
    """The text on stderr. The status has to be 2, with nothing on stdout and no traceback."""
    assert {"--listen", "--http"} & set(flags), "stdio would take this process's own descriptors"
    with (
        chdir(folder),
        patch.object(sys, "path", list(sys.path)),
        redirect_stdout(StringIO()) as stdout,
        redirect_stderr(StringIO()) as stderr,
        pytest.raises(SystemExit) as exited,
    ):
        options = Options()
        options.parseOptions(flags)
        makeService(options)
    assert (exited.value.code, stdout.getvalue()) == (2, "")
    assert "Traceback" not in stderr.getvalue()
    return stderr.getvalue()
