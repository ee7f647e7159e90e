"""Where `twistd` and `twist` would log to a standard stream, having them do so through ours."""

import sys
from typing import Any

from twisted.logger import eventAsJSON

from .._async.logstream import LogStream, asText


def takeOverLog(runner: Any) -> None:
    """`runner` has the options of either program. A log that goes elsewhere is left alone."""
    if "nodaemon" in runner:
        isElsewhere = (
            runner["logger"] or runner.get("syslog") or runner["logfile"] not in (None, "-")
        )
        if runner["nodaemon"] and not isElsewhere:
            runner["logger"] = f"{__name__}.{onStandardOutput.__name__}"
    elif "logFile" in runner and runner["logFile"] in (sys.__stdout__, sys.__stderr__):
        format = asText if runner["logFormat"] == "text" else _asJSON
        runner["fileLogObserverFactory"] = lambda file: LogStream(file.fileno(), format)


def onStandardOutput() -> LogStream:
    return LogStream(1)


def _asJSON(event: Any) -> str:
    """A record as Twisted's `jsonFileLogObserver` writes it."""
    return f"\x1e{eventAsJSON(event)}\n"
