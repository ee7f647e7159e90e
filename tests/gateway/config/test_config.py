"""The file of upstreams, as people save it."""

import json
import subprocess
import sys

import pytest

from twisted_mcp.gateway import Upstream

from .hostfiles import sources

CLEAN = {
    "git": {"command": "uvx", "args": ["git", "--port", "80"], "env": {"KEY": "k"}},
    "docs": {"url": "https://example.com/mcp", "headers": {"A": "Bearer k"}, "prefix": ""},
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "k")
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.delenv("KEY", raising=False)

    def load(text, encoding="utf-8"):
        text = text if isinstance(text, str) else json.dumps({"mcpServers": text})
        (file := tmp_path / "servers.json").write_bytes(text.encode(encoding))
        return sources(file)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_an_editor_saves_it_it_means_the_same(load, encoding):
    text = """{
      // For VS Code.
      "inputs": [],
      "servers": {
        "git": {"type": "stdio", "Command": " uvx ", "args": ["git", "--port", 80,],
                "env": {"KEY": "${env:SECRET}"}, /* a, } */ "autoApprove": []},
        "docs": {"serverUrl": "${UNSET:-https://example.com/mcp} ", "prefix": "", "timeout": "20",
                 "headers": {"A": "Bearer ${SECRET}"}},
        "off": {"command": "${UNSET}", "disabled": true}, // Not now.
      },
    }""".replace("\n", "\r\n")
    assert load(text, encoding) == load(CLEAN)
    assert [(prefix, target) for prefix, target, _ in load(CLEAN)] == [
        ("git", ["uvx", "git", "--port", "80"]),
        ("", "https://example.com/mcp"),
    ]


def test_a_key_becomes_a_prefix_and_a_whole_command_line_is_split(load):
    [(prefix, target, _)] = load({"my server": {"command": "npx -y 'a b'"}})
    assert (prefix, target) == ("my_server", ["npx", "-y", "a b"])
    assert load({"example.com/a-b": {"command": "a"}})[0][0] == "example_com_a-b"


@pytest.mark.parametrize(
    ("entry", "saying"),
    [
        ({}, 'needs a "command" or a "url"'),
        ({"command": "a", "url": "http://a"}, "not both"),
        ({"url": "example.com"}, "must begin with http"),
        ({"command": "a", "args": "-y"}, '"args" must be a list'),
        ({"command": "a", "scope": ["x"]}, 'did you mean "scopes"'),
        ({"command": "${UNSET}"}, r"\${UNSET} has no value; set it"),
        ({"command": "${input:key}"}, "set KEY in the gateway's environment"),
        ({"command": "a", "timeout": 0}, "positive number"),
        ({"command": "a", "prefix": "a/b"}, "prefix"),
        ({"command": "a", "revision": "2025"}, "revision must be one of .*2025-11-25"),
        ("uvx", "must be an object"),
    ],
)
def test_a_mistake_is_reported_with_its_entry(load, entry, saying):
    with pytest.raises(ValueError, match=f'servers.json: entry "git": .*{saying}'):
        load({"git": entry})


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ('{"mcpServers": {\n"a": {"command" "b"}}}', "line 2"),
        ('{"mcpServers": {"a": {}, "a": {"disabled": true}}}', '"a" is given twice'),
        ('{"git": {"command": "a"}}', "has no servers"),
    ],
)
def test_a_file_that_is_wrong_as_a_whole(load, text, saying):
    with pytest.raises(ValueError, match=saying):
        load(text)


def test_a_file_that_lists_its_own_gateway_does_not_start_gateways_without_end(load, monkeypatch):
    for name, value in load(CLEAN)[0][2]["env"].items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match="lists the gateway that reads it"):
        load(CLEAN)


def test_an_option_of_the_other_kind_is_refused():
    with pytest.raises(ValueError, match="env is for a command"):
        Upstream("a", "https://example.com/mcp", env={"A": "b"})


def test_the_code_for_urls_is_loaded_before_the_server_starts_and_only_for_them():
    script = """if True:
        import sys
        from twisted_mcp.gateway import Upstream
        for target in "program", "http://127.0.0.1/mcp":
            Upstream("a", target)
            print("twisted_mcp._client.oauth.fetcher" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]
