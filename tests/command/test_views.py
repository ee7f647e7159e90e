"""What `list` and `check` say of views."""

import json

import pytest_twisted

from .running import run

SOURCE = """
from twisted_mcp import Toolset

tools = Toolset("views")
APP = "text/html;profile=mcp-app"
tools.resource("ui://sound", name="sound", mimeType=APP)(lambda: "<!doctype html><p>Stock")
tools.resource("ui://plain", name="plain", mimeType="text/plain")(lambda: "<p>Stock")
tools.resource("ui://blank", name="blank", mimeType=APP)(lambda: " ")
for name, ui in {
    "sound": {"resourceUri": "ui://sound", "visibility": ["app"]},
    "absent": {"resourceUri": "ui://absent", "visibility": ["app"]},
    "plain": {"resourceUri": "ui://plain"},
    "blank": {"resourceUri": "ui://blank"},
    "web": {"resourceUri": "https://example.com/page"},
    "misplaced": {"resourceUri": "ui://sound", "csp": {}},
    "unseen": {"visibility": "app"},
}.items():
    tools.tool(lambda: "Twelve.", name=name, description="The stock.", meta={"ui": ui})
"""


def served(folder):
    (folder / "views.py").write_text(SOURCE)
    return ["--toolset", str(folder / "views.py")]


@pytest_twisted.ensureDeferred
async def test_check_reports_each_broken_view_and_no_sound_one(tmp_path):
    ran = await run("check", "--json", *served(tmp_path))
    problems = json.loads(ran.stdout)["problems"]
    wanted = {
        "absent": "cannot be read",
        "plain": 'served as "text/plain"',
        "blank": "is empty",
        "web": "https://example.com/page",
        "misplaced": '"csp"',
        "unseen": "visibility",
    }
    assert ran.returncode == 1
    assert [each["subject"] for each in problems] == [f'tool "{name}"' for name in wanted]
    for each, words in zip(problems, wanted.values(), strict=True):
        assert words in each["problem"]


@pytest_twisted.ensureDeferred
async def test_list_shows_views_and_the_tools_that_only_they_call(tmp_path):
    ran = await run("list", "--revision", "2025-11-25", *served(tmp_path))
    shown = " ".join(ran.stdout.split())
    assert "sound() The stock. [view: ui://sound] [only a view may call it]" in shown
