"""A toolset with a tool that waits, and a record of what is logged."""

from twisted.logger import globalLogPublisher

from ..server.case import FeatureCase


class VisibilityCase(FeatureCase):
    def setUp(self):
        super().setUp()
        self.tools.tool(lambda text="": self.pending(), name="work")
        self.events = []
        globalLogPublisher.addObserver(self.events.append)
        self.addCleanup(globalLogPublisher.removeObserver, self.events.append)

    def failWork(self, error):
        self.pending.started["it"].errback(error)


def requestsIn(events):
    return [each for each in events if each["log_namespace"] == "twisted_mcp.requests"]


def rowsOf(events, *fields):
    return [tuple(event[field] for field in fields) for event in requestsIn(events)]
