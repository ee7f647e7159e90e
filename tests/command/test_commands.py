"""`list`, `call`, `read`, `prompt`, `check` and `config`, as a user runs them."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from pytest_twisted import ensureDeferred

from tests.client.waits import until
from tests.support.programs import ROOT, environment, running
from tests.support.wire import callLine

from .running import AWKWARD, COMMAND, TOOLSET, launch, run

CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
# It gives the arguments back as the text that they came as, beside content of a future type.
ECHO = """
import json, re, sys
for line in sys.stdin:
    request, given = json.loads(line), re.search('"arguments":({.*?})', line)
    result = '{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{},"tools":[]}'
    if given:
        result = '{"content":[{"type":"hologram"}],"structuredContent":%s}' % given[1]
    if "id" in request:
        print('{"jsonrpc":"2.0","id":%d,"result":%s}' % (request["id"], result), flush=True)
"""
TRIPS = """
import datetime, typing, twisted_mcp
tools = twisted_mcp.Toolset()
Seat = typing.TypedDict("Seat", {"row": int})
@tools.tool
async def book(seats: list[Seat], call: twisted_mcp.Call) -> str:
    return str(await call.ask("When?", datetime.datetime))
"""


@ensureDeferred
async def test_list_is_readable():
    ran = await launch("list", *TOOLSET)
    assert (ran.returncode, ran.stderr) == (0, "")
    for line in ("  add(a: integer, b: integer) [read-only]", "  item://{sku}", "  greet(name)"):
        assert line in ran.stdout


@ensureDeferred
async def test_list_as_json(daemon):
    listing = json.loads((await run("list", daemon, "--json")).stdout)
    assert (listing["server"]["name"], listing["prompts"][0]["name"]) == ("fixture", "greet")


@ensureDeferred
async def test_call_with_a_command():
    ran = await run(
        "call", "add", '{"a":20,"b":22}', "--", sys.executable, "tests/client/toolset.py"
    )
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "42\n", "")


@ensureDeferred
async def test_numbers_are_sent_and_shown_with_every_digit():
    long = "12345678901234567.890123456789"
    for words in ([f"n={long}"], [f'{{"n": {long}}}', "--json"]):
        ran = await run(
            "call", "echo", *words, "--revision=2025-11-25", "--", sys.executable, "-c", ECHO
        )
        assert f'"n": {long}\n' in ran.stdout
        assert '"hologram"' in ran.stdout


@ensureDeferred
async def test_values_follow_the_schema_and_the_server_may_come_first(daemon):
    ran = await run("call", daemon, "kinds", "text=007", "--json", "flag=Yes", "items=1", "items=2")
    expected = {"text": "007", "flag": True, "items": [1, 2], "ratio": 0}
    assert json.loads(ran.stdout)["structuredContent"] == expected


@ensureDeferred
async def test_over_http_with_a_token(guardedURL):
    refused = await run("list", guardedURL)
    assert refused.returncode == 3
    assert "HTTP 401" in refused.stderr
    ran = await run(
        "call", "region", "name=é", guardedURL, TWISTED_MCP_TOKEN="opensesame-opensesame"
    )
    assert ran.stdout == "é\n"


@ensureDeferred
async def test_a_tool_error_exits_non_zero(daemon):
    ran = await launch("call", "refuse", daemon, "--json")
    assert (ran.returncode, ran.stderr) == (1, "twisted-mcp: no such city\n")
    assert json.loads(ran.stdout)["isError"] is True


@ensureDeferred
async def test_a_misspelt_tool_gets_a_suggestion(daemon):
    ran = await run("call", "Add", daemon)
    assert ran.returncode == 1
    assert "it has 'add'" in ran.stderr


@ensureDeferred
async def test_a_crash_shows_the_servers_traceback(tmp_path):
    source = "import twisted_mcp\ntools = twisted_mcp.Toolset()\n@tools.tool\ndef f(): 1 / 0\n"
    (tmp_path / "broken.py").write_text(source)
    ran = await run("call", "f", "--toolset", "broken", cwd=tmp_path)
    assert ran.returncode == 1
    assert "ZeroDivisionError" in ran.stderr


@pytest.mark.parametrize("subcommand", ["check", "config"])
@ensureDeferred
async def test_a_server_that_cannot_open_its_task_file_says_why(tmp_path, subcommand):
    source = "import twisted_mcp\nserver = twisted_mcp.Server([], tasks='no/t.db')\n"
    (tmp_path / "stored.py").write_text(source)
    ran = await run(subcommand, "--toolset", "stored.py", cwd=tmp_path)
    assert ran.returncode != 0
    assert "cannot keep tasks in" in ran.stderr


@ensureDeferred
async def test_the_wrong_scheme_for_a_port_is_pointed_out(served):
    ran = await run("list", f"tcp:127.0.0.1:{served.httpPort}")
    assert "give its http:// URL" in ran.stderr
    assert (
        "does not speak HTTP"
        in (await run("list", f"http://127.0.0.1:{served.linesPort}/mcp")).stderr
    )


@ensureDeferred
async def test_records_show_their_fields_and_a_date_is_asked_for_until_it_is_one(tmp_path):
    (tmp_path / "trips.py").write_text(TRIPS)
    listed = await run("list", "--toolset", "trips.py", cwd=tmp_path)
    assert "book(seats: [{row: integer}])" in listed.stdout
    typed = "tomorrow\n2030-01-31 09:30\n"
    ran = await run("call", "book", "seats=[]", "--toolset", "trips.py", cwd=tmp_path, input=typed)
    assert "must be a date and time" in ran.stderr
    assert ran.stdout == "2030-01-31 09:30:00\n"


@ensureDeferred
async def test_read_and_prompt(daemon):
    assert (await run("read", "item://7", daemon)).stdout == "item 7\n"
    assert (await launch("prompt", "greet", "name=007", daemon)).stdout == "user: Greet 007.\n"
    raw = subprocess.run([COMMAND, "read", "--raw", "data://raw", daemon], capture_output=True)
    assert raw.stdout == b"\0\xff\x1b"


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@ensureDeferred
async def test_a_form_is_put_to_the_user_until_it_is_right(daemon, revision):
    typed = "\ufeff\r\nAnn\r\nblue\nRED\n red \nold\n\nY"
    ran = await run("call", "ask", daemon, "--revision", revision, input=typed)
    assert ran.stdout == "Ann red 30 True\n"
    for complaint in ("is needed", "'blue' is not one of: red, green", "not a whole number"):
        assert complaint in ran.stderr


@pytest.mark.parametrize(("typed", "status"), [("yes\n", 0), ("\n", 1), ("", 1)])
@ensureDeferred
async def test_a_confirmation_never_passes_by_default(daemon, typed, status):
    assert (await run("call", "confirm", daemon, input=typed)).returncode == status


@ensureDeferred
async def test_a_task_is_followed_to_its_end():
    ran = await launch("call", "job", "--toolset", "tests.client.task_toolset", input="main\n")
    assert (ran.returncode, ran.stdout) == (0, "built main\n")


@ensureDeferred
async def test_progress_shows_only_on_a_terminal(daemon):
    assert (await run("call", "work", daemon)).stderr == "[warning] nearly\n"
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "call", "work", daemon], stderr=theirs, stdout=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while data := screen.read(4096):
            shown += data
    assert rb" 50% half\u001b[2J" in shown


@ensureDeferred
async def test_interrupting_cancels_the_call(daemon):
    async def nobodyWaits():
        return (await run("call", "waiters", daemon)).stdout == "0\n"

    with running([COMMAND, "call", "wait", daemon], stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"[info] begun\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    await until(nobodyWaits)


@pytest.mark.parametrize(
    ("words", "runner"),
    [
        ("list", launch),
        ("list --json", run),
        ("call t", run),
        ("read a://b", run),
        ("prompt p", run),
        ("check", launch),
    ],
)
@ensureDeferred
async def test_a_servers_text_cannot_command_the_terminal(words, runner):
    ran = await runner(*words.split(), "-v", *AWKWARD, "noisy")
    shown = ran.stdout + ran.stderr
    assert r"a\u001b]0;title" in shown
    assert not CONTROLS.search(shown)


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("list", 2, "name a server"),
        ("list --toolset a -- b", 2, "only one server"),
        ("call unix:/nonexistent", 2, "needs the name of a tool"),
        ("list unix:/nonexistent", 3, "is the server running?"),
        ("list --toolset nope", 3, "there is no module 'nope'"),
        ("list -- true", 3, "runStdio(server)"),
        ("list ssl:127.0.0.1:1", 2, "write tls:HOST:PORT"),
        ("list tls:127.0.0.1:1:certificate=README.md:privateKey=README.md", 2, "check the files"),
    ],
)
@ensureDeferred
async def test_mistakes_are_explained_with_no_traceback(words, status, complaint):
    ran = await run(*words.split())
    assert (ran.returncode, ran.stdout) == (status, "")
    assert complaint in ran.stderr
    assert "Traceback" not in ran.stderr


@ensureDeferred
async def test_our_own_server_passes_the_check():
    ran = await run("check", *TOOLSET)
    assert ran.returncode == 0
    assert "no problems" in ran.stdout


@ensureDeferred
async def test_check_finds_noise_and_a_server_that_stays():
    ran = await run("check", "--json", *AWKWARD, "noisy", "clingy")
    problems = json.loads(ran.stdout)["problems"]
    assert ran.returncode == 1
    assert "Listening!" in problems[0]["problem"]
    assert "did not exit" in problems[-1]["problem"]
    assert all(each["remedy"] for each in problems)


@pytest.mark.parametrize(
    "server",
    [
        TOOLSET,
        ["--toolset", "tests/client/toolset.py:tools"],
        ["--", "python", "tests/client/toolset.py"],
        None,
    ],
    ids=["module", "file", "command", "endpoint"],
)
@ensureDeferred
async def test_config_works_from_any_folder_with_an_empty_environment(server, daemon, tmp_path):
    runner = run if server else launch
    server = server or ["unix:" + os.path.relpath(daemon.removeprefix("unix:"), ROOT)]
    path = os.path.dirname(sys.executable) + os.pathsep + environment()["PATH"]
    [entry] = json.loads((await runner("config", *server, PATH=path)).stdout)["mcpServers"].values()
    command, request = [entry["command"], *entry["args"]], callLine(1, "add", a=20, b=22)
    ran = subprocess.run(command, input=request, capture_output=True, cwd=tmp_path, env={})
    assert json.loads(ran.stdout)["result"]["structuredContent"] == {"result": 42}
