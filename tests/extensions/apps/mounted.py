"""For the browser: the SQLite example under two prefixes, and the manual's sample under a third."""

import os
import re
from pathlib import Path

from twisted_mcp import Toolset
from twisted_mcp.examples.sqlite import Database

MANUAL = (Path(__file__).parents[3] / "docs/guides/apps.md").read_text()


def manualsToolset():
    source = re.search(r"^```python\n(.*?)^```$", MANUAL, re.S | re.M)[1]
    declared = f"View(PAGE, connectDomains={os.environ['TEST_ORIGIN']!r})"
    exec(source.replace("View(PAGE)", declared), names := {})
    return names["tools"]


database = Database().tools
# A resource cannot be mounted twice.
database.remove(resource="sqlite://schema/{table}")

tools = Toolset("mounted")
tools.mount(database, "first")
tools.mount(database, "second")
tools.mount(manualsToolset(), "shop")
