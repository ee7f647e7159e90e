"""`check --upstreams`."""

import json
import sys

import pytest
from pytest_twisted import ensureDeferred

from tests.gateway.config.hostfiles import save
from tests.gateway.support import HERE, isRunning

from .running import launch, run

LIBRARY = [sys.executable, "-S", str(HERE / "library.py")]
NO_LISTS = """
import json, sys
for message in map(json.loads, sys.stdin):
    reply = {"error": {"code": -32603, "message": "no"}}
    if message["method"] == "initialize":
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


def script(text, *arguments):
    return {"command": [sys.executable, "-S", "-c", text, *arguments], "revision": "2025-11-25"}


@ensureDeferred
async def test_it_shows_what_each_entry_offers_after_its_filters(tmp_path):
    entries = {
        "notes": {"command": LIBRARY, "resources": ["notes://public/*"], "prompts": ["!dismisal"]},
        "old": {"command": "a", "disabled": True},
    }
    ran = await run("check", "--upstreams", str(save(tmp_path, {"mcpServers": entries})))
    assert (ran.returncode, ran.stderr) == (0, "")
    assert [each.split() for each in ran.stdout.splitlines()[:3]] == [
        ["ENTRY", "STATE", "TOOLS", "PROMPTS", "RESOURCES", "TEMPLATES"],
        ["notes", "ok", "2", "1", "1", "1"],
        ["old", "off", "-", "-", "-", "-"],
    ]
    assert "notes_link, notes_watched" in ran.stdout
    assert 'has no prompt that matches "dismisal"' in ran.stdout


@ensureDeferred
async def test_each_failure_has_its_reason_and_keeps_no_other_entry_from_being_tried(tmp_path):
    entries = {
        "good": {"command": [*LIBRARY, "${caller.name}"], "cwd": "${caller.folder}"},
        "exits": script("import sys; sys.exit('no database')"),
        "absent": {"command": "no-such-program"},
        "unset": {"command": "${UNSET_FOR_SURE}"},
        "unlisted": script(NO_LISTS),
        "socket": {"type": "ws", "url": "wss://a.example"},
    }
    ran = await run("check", "--json", "--upstreams", str(save(tmp_path, {"servers": entries})))
    rows = json.loads(ran.stdout)["entries"]
    assert (ran.returncode, rows.pop("good")["offers"]["tools"]) == (
        1,
        ["good_link", "good_watched"],
    )
    reasons = ["no database", "no-such-program", "has no value", "cannot list", "WebSocket"]
    for row, reason in zip(rows.values(), reasons, strict=True):
        assert row["state"] == "failed" and reason in row["reason"]


@ensureDeferred
async def test_a_servers_text_stays_text_and_a_child_that_hangs_is_ended(tmp_path):
    hangs = "import os, sys, time; open(sys.argv[1], 'a').write(f'{os.getpid()} '); time.sleep(60)"
    entries = {
        "loud": script(r"import sys; sys.exit('\x1b[2J\nforged  ok\r\u202e')"),
        "hangs": script(hangs, str(tmp_path / "pids")),
    }
    file = save(tmp_path, {"mcpServers": entries})
    ran = await launch("check", "--timeout", "2", "--upstreams", str(file))
    assert (ran.returncode, ran.stderr) == (1, "")
    assert "forged" in ran.stdout and "\nforged" not in ran.stdout
    assert not set("\x1b\r\u202e") & set(ran.stdout)
    assert "2 of 2 failed" in ran.stdout
    assert not any(map(isRunning, (tmp_path / "pids").read_text().split()))


@pytest.mark.parametrize(
    ("text", "more", "saying"),
    [(None, [], "cannot read"), ("{", [], "not valid JSON"), ("{}", ["--", "a"], "the file names")],
)
@ensureDeferred
async def test_a_file_that_cannot_be_used_is_a_misuse(tmp_path, text, more, saying):
    file = save(tmp_path, text) if text else tmp_path / "absent.json"
    ran = await run("check", "--upstreams", str(file), *more)
    assert ran.returncode == 2 and saying in ran.stderr
