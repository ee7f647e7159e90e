"""What a client hears about a request before its answer."""

from ..._wire.codec import JSON
from ..._wire.messages import RequestId, notification
from ..limits.budget import weightOf
from .throttle import Throttle

# For the part of a message that `weightOf` lets go free.
_MESSAGE_BYTES = 2**12


class Updates(Throttle[JSON]):
    """The progress and the log messages of one request. Any thread may report."""

    _progress = float("-inf")

    def progress(self, token: RequestId, report: JSON) -> None:
        # Progress must only rise, even from several threads or several runs of a handler.
        with self._lock:
            if report["progress"] > self._progress:
                self._progress = report["progress"]
                params = {"progressToken": token, **report}
                message = notification("notifications/progress", params)
                self.post(message, "progress", weightOf(params) + _MESSAGE_BYTES)

    def log(self, entry: JSON) -> None:
        self.post(
            notification("notifications/message", entry), size=weightOf(entry) + _MESSAGE_BYTES
        )

    def close(self, flush: bool) -> None:
        """Take no more. With `flush`, send what was held back and say what was dropped."""
        super().close(flush)
        if flush and self.dropped:
            data = f"{self.dropped} log messages were dropped: they came too fast"
            self._sink.send(
                notification("notifications/message", {"level": "warning", "data": data})
            )
