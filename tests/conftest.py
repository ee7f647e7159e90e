import gc
import os
import signal
import sys
from math import inf

from twisted_mcp._server.running import coroutines, timing

from .support import schemas, skips
from .support.programs import ROOT


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the children that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Keep compiled code, or each of the many children would compile the same source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("NODE_COMPILE_CACHE", str(ROOT / ".node_cache"))
    # No test may read or change the logins of whoever runs it. Nothing can be made under here.
    os.environ["TWISTED_MCP_LOGINS"] = os.path.join(os.devnull, "logins")


def pytest_collection_finish():
    # A pause of the machine would be blamed on a handler, in a log that some tests compare.
    # Only now, so that the test of that warning has imported the real value.
    timing.STALL_SECONDS = coroutines.STALL_SECONDS = inf
    # What has been imported stays to the end, and walking it would slow every full collection.
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


def pytest_terminal_summary(terminalreporter):
    if schemas.FOLDER is None:
        terminalreporter.write_line(
            "Messages were not checked against the official schemas: MCP_SCHEMA_DIR is not set."
        )


def pytest_unconfigure(config):
    # Here, so that it comes after pytest's own last line.
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    isWorker = hasattr(config, "workerinput")
    if reporter and not isWorker and (skipped := reporter.stats.get("skipped")):
        reporter.write_line(skips.summary([str(each.longrepr) for each in skipped]))
