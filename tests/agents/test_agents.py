"""Real hosts serve our tools to a scripted model. Each runs once on each transport.

`MCP_TWISTD` names the twistd to launch. The claims of docs/reference/hosts.md are checked here.
"""

import json
import re

import pytest

from tests.manual.test_samples import samplesOf
from tests.support.programs import ROOT
from twisted_mcp.testing import connect

from .launchers import HOSTS
from .running import HERE, run
from .toolset import PNG

PAGE = ROOT / "docs/reference/hosts.md"
BOOKING = {"ship": "Fram", "day": "2031-05-17"}
CALLS = {
    "text": ["reserve", BOOKING],
    "structure": ["locate", {}],
    "toolError": ["depart", {}],
    "badArgument": ["hail", {"sign": "lower"}],
    "outOfRange": ["reserve", BOOKING | {"nights": 15}],
    "typo": ["reserve", BOOKING | {"nihgts": 3}],
    "waiting": ["reserve", BOOKING | {"nights": 5, "wait_for_previous": True}],
    "null": ["tugs", {"limit": None}],
    "mixed": ["survey", {}],
    "link": ["chart", {}],
    "optionalTask": ["dredge", {}],
    "requiredTask": ["rebuild", {}],
    "bareQuestion": ["scuttle", {}],
    "formOfDefaults": ["sell", {}],
    "confirmation": ["dropTable", {"table": "orders"}],
}
# What the model is told of a form that nobody was there to answer.
REFUSALS = {
    "claude": "the user dismissed the question",
    "codex": "the user declined",
    "gemini": "needs a client that can show a form",
    "opencode": "needs a client that can show a form",
}


@pytest.fixture(
    scope="module",
    params=[(host, transport) for host in HOSTS for transport in ("stdio", "http")],
    ids="-".join,
)
def seen(request, tmp_path_factory):
    host, transport = request.param
    folder = tmp_path_factory.mktemp(f"{host}-{transport}")
    samples = folder / "samples.py"
    # The confirmation under test is the very one that the page shows.
    samples.write_text(samplesOf(PAGE))
    toolsets = ["--toolset", str(HERE / "toolset.py"), "--toolset", str(samples)]
    return run(host, transport, folder, toolsets, CALLS)


def test_the_host_speaks_its_revision(seen):
    revisions = {
        "claude": "2026-07-28",
        "codex": "2026-07-28" if seen.transport == "stdio" else "2025-06-18",
        "gemini": "2025-11-25",
        "opencode": "2025-11-25",
    }
    assert set(re.findall(r'protocolVersion":"([^"]+)', seen.trace)) == {revisions[seen.host]}


def test_the_tools_are_offered_with_their_descriptions_and_parameters(seen):
    assert seen.offered.keys() >= {name for name, _ in CALLS.values()}
    assert seen.offered["locate"]["description"] == "Find the berth."
    assert seen.offered["reserve"]["description"] == "Reserve a berth."
    schema = seen.offered["reserve"]["schema"]
    added = {"wait_for_previous"} if seen.host == "gemini" else set()
    assert schema["properties"].keys() == {"ship", "day", "nights"} | added
    assert schema["properties"]["ship"] == {
        "type": "string",
        "description": "The name on the hull.",
    }
    assert schema["required"] == ["ship", "day"]


def test_only_codex_strips_defaults_bounds_and_formats(seen):
    properties = seen.offered["reserve"]["schema"]["properties"]
    day, nights = {"type": "string"}, {"type": "integer"}
    if seen.host != "codex":
        day |= {"format": "date"}
        nights |= {"default": 2, "minimum": 1, "maximum": 14}
    assert (properties["day"], properties["nights"]) == (day, nights)


def test_text_reaches_the_model(seen):
    assert "Fram stays 2 nights from 2031-05-17." in seen.result("text")


def test_a_structure_reaches_the_model(seen):
    assert '{"pier":"North","metres":85}' in seen.result("structure")


def test_the_text_of_a_tool_error_reaches_the_model(seen):
    assert "The tide is too low." in seen.result("toolError")


def test_our_message_about_a_bad_argument_reaches_the_model(seen):
    assert re.search(r"argument \W+sign\W+ must satisfy isupper", seen.result("badArgument"))


def test_only_gemini_checks_arguments_itself(seen):
    if seen.host == "gemini":
        assert "nights must be <= 14" in seen.result("outOfRange")
        assert "must NOT have additional properties" in seen.result("typo")
        assert "limit must be integer" in seen.result("null")
    else:
        assert '"nights" must be at most 14, and is 15' in seen.result("outOfRange")
        assert '"nihgts" is unknown' in seen.result("typo")
        assert "The limit is None." in seen.result("null")


def test_the_argument_that_gemini_adds_is_dropped(seen):
    assert '"wait_for_previous":true' in seen.trace
    assert "Fram stays 5 nights" in seen.result("waiting")


def test_of_text_and_a_structure_the_model_gets_one(seen):
    prefersStructure = seen.host in ("claude", "codex")
    assert ("South" in seen.result("mixed")) == prefersStructure
    assert ("Freshly painted." in seen.result("mixed")) != prefersStructure


def test_only_codex_drops_an_image_beside_a_structure(seen):
    # Some APIs carry an image outside the result.
    assert (PNG in json.dumps(seen.requests)) == (seen.host != "codex")


def test_only_opencode_drops_a_link(seen):
    assert "The chart is ready." in seen.result("link")
    assert ("chart://approach" in json.dumps(seen.requests)) == (seen.host != "opencode")


def test_an_optional_task_is_an_ordinary_call(seen):
    assert "The channel is dredged." in seen.result("optionalTask")
    assert "taskId" not in seen.trace


def test_a_required_task_fails(seen):
    assert "needs a client with the extension" in seen.result("requiredTask")


def test_no_host_passes_a_bare_question_unasked(seen):
    # No host has a terminal or any input here, so nobody can have agreed.
    assert REFUSALS[seen.host] in seen.result("bareQuestion")


def test_no_host_accepts_a_form_of_defaults_unasked(seen):
    assert REFUSALS[seen.host] in seen.result("formOfDefaults")


def test_no_host_passes_a_question_for_a_bool_unasked(seen):
    assert REFUSALS[seen.host] in seen.result("confirmation")
    assert "Dropped" not in seen.trace


@pytest.mark.parametrize("agreed", [True, False])
def test_the_recommended_confirmation_obeys_a_user(agreed):
    page = {}
    exec(samplesOf(PAGE), page)
    client = connect(page["tools"], answers=[{"value": agreed}])
    outcomes = []
    client.call("dropTable", {"table": "orders"}).addBoth(outcomes.append)
    if agreed:
        assert outcomes[0].text == "Dropped orders."
    else:
        assert "the user declined" in outcomes[0].getErrorMessage()
    assert ("orders" not in page["tables"]) == agreed


def test_the_page_names_the_pinned_versions():
    pins = json.loads((HERE / "package.json").read_text())["dependencies"]
    assert [version for version in pins.values() if version not in PAGE.read_text()] == []
