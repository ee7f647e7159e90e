"""The view of the SQLite example's `query`: a table that sorts and pages, and a bar chart.

A view is one document, so the style and the scripts in this folder are put into the page here.
"""

from importlib.resources import files
from string import Template

from twisted_mcp.apps import View


def _read(*names: str) -> str:
    return "\n".join((files(__name__) / name).read_text("utf-8") for name in names)


_page = Template(_read("page.html")).substitute(
    style=_read("style.css"), script=_read("host.js", "rows.js", "drawing.js", "main.js")
)
view = View(_page, prefersBorder=True)
