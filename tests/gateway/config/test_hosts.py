"""Each host's file means what it means to that host."""

import json
import os
import re
from pathlib import Path

import pytest

from twisted_mcp._gateway.config.reading import read
from twisted_mcp.gateway import upstreams

from .hostfiles import TOOLS, offered, save

FILES = {f"files_{each}" for each in TOOLS}
DOCS = {f"docs_{each}" for each in TOOLS}
URL = "https://a.example/mcp"


def asTOML(entries):
    def written(value):
        if type(value) is dict:
            return "{" + ", ".join(f'"{k}" = {written(it)}' for k, it in value.items()) + "}"
        return f"[{', '.join(map(written, value))}]" if type(value) is list else json.dumps(value)

    return "".join(
        f"[mcp_servers.{key}]\n" + "".join(f"{k} = {written(it)}\n" for k, it in entry.items())
        for key, entry in entries.items()
    )


def forOpencode(entries):
    def changed(command=None, args=(), env=None, **others):
        if command is None:
            return {"type": "remote", **others}
        return {"type": "local", "command": [command, *args], "environment": env, **others}

    return {"mcp": {key: changed(**entry) for key, entry in entries.items()}}


def under(key):
    return lambda entries: {key: entries}


HOSTS = {
    "ours": ("servers.json", under("mcpServers")),
    "Claude Desktop": ("claude_desktop_config.json", under("mcpServers")),
    "Claude Code": (".mcp.json", under("mcpServers")),
    "VS Code": (".vscode/mcp.json", under("servers")),
    "VS Code's settings": (".vscode/settings.json", lambda it: {"mcp": {"servers": it}}),
    "VS Code's workspace": (
        "team.code-workspace",
        lambda it: {"folders": [{"path": "."}], "settings": {"mcp": {"servers": it}}},
    ),
    "Cursor": (".cursor/mcp.json", under("mcpServers")),
    "Gemini CLI": (".gemini/settings.json", under("mcpServers")),
    "opencode": ("opencode.jsonc", forOpencode),
    "Zed": (".zed/settings.json", under("context_servers")),
    "Codex": (".codex/config.toml", asTOML),
}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("KEY", "k")
    for name in "UNSET", "API_KEY", "INPUT_PATH":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def entryFor(tmp_path):
    """The one entry of a file of that host's, as it is to be served."""

    def entryFor(host, **entry):
        name, form = HOSTS[host]
        return read(save(tmp_path, form({"a": entry}), name)).accepted()["a"]

    return entryFor


@pytest.mark.parametrize("host", HOSTS)
def test_a_command_and_a_url_are_read_from_every_hosts_form(entryFor, host):
    local = entryFor(host, command="run", args=["two words", "~/a", "~", "a~", "~b"], env={"A": 1})
    home = os.path.expanduser("~")
    assert local.target == ["run", "two words", f"{home}/a", home, "a~", "~b"]
    assert local.options["env"]["A"] == "1"
    remote = entryFor(host, url=URL, headers={"A": "b"})
    assert (remote.target, remote.options["headers"]) == (URL, {"A": "b"})


@pytest.mark.parametrize("host", HOSTS)
def test_two_readings_are_equal_unless_the_entry_differs(entryFor, host):
    entry = {"command": "a", "excludeTools": ["b"], "resources": ["c://*"], "prompts": ["d"]}
    assert entryFor(host, **entry) == entryFor(host, **entry)
    for change in {"args": ["x"]}, {"env": {"A": "x"}}, {"prompts": []}, {"resources": []}:
        assert entryFor(host, **entry) != entryFor(host, **entry | change)


@pytest.mark.parametrize("host", HOSTS)
def test_what_an_entry_turns_off_is_off_in_every_hosts_form(tmp_path, host):
    name, form = HOSTS[host]
    entries = {
        "files": {"command": "a", "disabled_tools": ["drop"]},
        "docs": {"command": "b", "enabled": False},
        "more": {"command": "c", "type": "disabled"},
    }
    assert offered(upstreams(save(tmp_path, form(entries), name))) == FILES - {"files_drop"}


@pytest.mark.parametrize("host", HOSTS)
def test_a_callers_variables_are_left_for_later_and_no_value_makes_one(entryFor, host, monkeypatch):
    text = "${caller.name}/${caller.folder}"
    local = entryFor(host, command="a", args=[text], env={"A": text}, cwd="${caller.folder}")
    assert (local.target[1], local.options["env"]["A"]) == (text, text)
    assert str(local.options["cwd"]) == "${caller.folder}"
    assert entryFor(host, url=URL, headers={"A": text}).options["headers"] == {"A": text}
    for entry in {"command": text}, {"url": f"{URL}/{text}"}, {"command": "a", "tools": [text]}:
        with pytest.raises(ValueError, match="works only in"):
            entryFor(host, **entry)
    monkeypatch.setenv("KEY", "${caller.name}")
    with pytest.raises(ValueError, match="put that in the file"):
        entryFor(host, command="a", env_vars=["KEY"])


@pytest.mark.parametrize(
    ("host", "entry"),
    [
        ("ours", {"args": ["${KEY}"]}),
        ("ours", {"args": ["${DOLLAR}{caller.name}"]}),
        ("Gemini CLI", {"env": {"A": "$KEY"}}),
        ("VS Code", {"env": {"A": "${input:key}"}}),
        ("VS Code", {"envFile": "values"}),
        ("opencode", {"args": ["{env:KEY}"]}),
        ("opencode", {"args": ["{file:values}"]}),
    ],
)
def test_a_value_cannot_ask_for_a_callers_variable(entryFor, tmp_path, monkeypatch, host, entry):
    monkeypatch.setenv("KEY", "${caller.name}")
    monkeypatch.setenv("DOLLAR", "$")
    save(tmp_path, "A=${caller.name}", "values")
    with pytest.raises(ValueError, match="put that in the file"):
        entryFor(host, command="a", **entry)


@pytest.mark.parametrize(
    ("host", "keys", "call", "start"),
    [
        ("ours", {"timeout": 1800}, 1800, None),
        ("ours", {"timeoutMs": 1500, "startTimeout": 90}, 1.5, 90),
        ("ours", {"timeout": 30000, "trust": False}, 30, None),
        ("ours", {"timeout": 20, "trust": False}, 20, None),
        ("Claude Code", {"timeout": 600000}, 600, None),
        ("Gemini CLI", {"timeout": 800}, 0.8, None),
        ("Gemini CLI", {"timeout": 120000}, 120, 120),
        ("opencode", {"timeout": 5000}, 5, None),
        ("Zed", {"timeout": 90}, 90, None),
        ("Codex", {"tool_timeout_sec": 1.5, "startup_timeout_ms": 20000}, 1.5, 20),
        ("Codex", {"startup_timeout_sec": 120, "startup_timeout_ms": 1}, None, 120),
    ],
)
def test_a_timeout_is_in_its_hosts_unit(entryFor, host, keys, call, start):
    options = entryFor(host, command="a", **keys).options
    assert (options.get("timeout"), options.get("startTimeout")) == (call, start)


def test_a_timeout_that_looks_like_milliseconds_in_a_file_of_ours_gets_a_warning(tmp_path):
    reading = read(save(tmp_path, {"mcpServers": {"a": {"command": "a", "timeout": 30000}}}))
    assert "30000 seconds" in reading.warnings["a"][0]


@pytest.mark.parametrize(
    ("host", "written", "inEnv", "inArguments"),
    [
        ("Claude Desktop", "${UNSET}", "${UNSET}", "${UNSET}"),
        ("Claude Code", "${KEY}$KEY${UNSET:-d}", "k$KEYd", "k$KEYd"),
        ("Claude Code", "${UNSET}", "${UNSET}", "${UNSET}"),
        ("VS Code", "${env:KEY}$KEY", "k$KEY", "k$KEY"),
        ("VS Code", "${env:UNSET}/", "/", None),
        ("Cursor", "${env:UNSET}/", "/", None),
        ("Gemini CLI", "$KEY-${KEY}", "k-k", "k-k"),
        ("Gemini CLI", "$UNSET/", "/", "$UNSET/"),
        ("opencode", "{env:KEY}${KEY}", "k${KEY}", "k${KEY}"),
        ("opencode", "{env:UNSET}/", "/", None),
        ("opencode", "{file:./key}", "from a file", "from a file"),
        ("Zed", "${KEY}$KEY{env:KEY}", "${KEY}$KEY{env:KEY}", "${KEY}$KEY{env:KEY}"),
        ("Codex", "${UNSET}", "${UNSET}", "${UNSET}"),
    ],
)
def test_variables_are_filled_in_as_the_host_does(
    entryFor, tmp_path, host, written, inEnv, inArguments
):
    save(tmp_path, "from a file\n", "key")
    assert entryFor(host, command="a", env={"A": written}).options["env"]["A"] == inEnv
    assert entryFor(host, url=URL, headers={"A": written}).options["headers"]["A"] == inEnv
    if inArguments is not None:
        assert entryFor(host, command="a", args=[written]).target[1] == inArguments
    else:
        with pytest.raises(ValueError, match="has no value"):
            entryFor(host, command="a", args=[written])


@pytest.mark.parametrize("host", HOSTS)
def test_a_filter_with_a_variable_that_is_not_set_is_a_mistake_for_every_host(entryFor, host):
    for key in "excludeTools", "excludePrompts", "excludeResources":
        with pytest.raises(ValueError, match="has no value"):
            entryFor(host, command="a", **{key: ["${UNSET}"]})
    with pytest.raises(ValueError, match="has no value"):
        entryFor("Gemini CLI", command="a", resources=["!notes://$UNSET/*"])


@pytest.mark.parametrize("host", HOSTS)
def test_a_projects_servers_run_in_its_folder(entryFor, tmp_path, host):
    hasProjects = host not in ("ours", "Claude Desktop")
    assert entryFor(host, command="a").options.get("cwd") == (tmp_path if hasProjects else None)
    assert entryFor(host, command="a", cwd="sub").options["cwd"] == tmp_path / "sub"


def test_a_users_own_file_names_no_project(entryFor, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    assert "cwd" not in entryFor("Gemini CLI", command="a").options


def test_a_home_on_another_machine_is_not_ours(entryFor):
    assert entryFor("Claude Desktop", command="ssh", args=["box", "~/run"]).target[2] == "~/run"
    assert entryFor("VS Code", command="docker", args=["-v", "~/a:/a"]).target[2][0] != "~"


def test_an_input_is_read_from_the_environment_or_else_is_its_default(tmp_path, monkeypatch):
    inputs = [{"id": "apiKey", "default": "none"}, {"id": "path", "default": "/srv"}]
    entry = {"command": "a", "args": ["${input:apiKey}", "${input:path}"]}
    file = save(tmp_path, {"mcp": {"inputs": inputs, "servers": {"a": entry}}}, "settings.json")
    assert read(file).listed["a"].target == ["a", "none", "/srv"]
    monkeypatch.setenv("API_KEY", "k")
    monkeypatch.setenv("INPUT_PATH", "/data")
    assert read(file).listed["a"].target == ["a", "k", "/data"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_gives_way_to_env_and_its_values_are_text(entryFor, tmp_path, encoding):
    text = "A=1\r\n# No.\r\nexport B = \"two\r\nlines\" # No.\r\nC='${KEY}#'\r\nD=file\r\n"
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    for path in ".env", "${workspaceFolder}/.env":
        env = entryFor("VS Code", command="a", envFile=path, env={"D": "env"}).options["env"]
        assert [env[each] for each in "ABCD"] == ["1", "two\nlines", "${KEY}#", "env"]


def test_an_env_file_that_cannot_be_read_is_a_mistake(entryFor, tmp_path):
    with pytest.raises(ValueError, match=r"\.env cannot be read"):
        entryFor("Cursor", command="a", envFile=".env")
    save(tmp_path, "A=1\n\nREAD ONLY hunter2\n", ".env")
    with pytest.raises(ValueError, match=r"line 3 of \S+ cannot be read; write NAME=VALUE$"):
        entryFor("Cursor", command="a", envFile=".env")


def test_a_workspace_of_several_folders_and_the_editors_own_settings(tmp_path):
    arguments = ["${workspaceFolder}", "${workspaceFolder:API}", "${config:team.port}"]
    settings = {
        "mcp": {"servers": {"git": {"command": "a", "args": arguments, "env": {"PATH": "/bin"}}}},
        "team.port": 80,
        "git.enabled": False,
        "chat.mcp.gallery.enabled": False,
        "chat.tools.global.autoApprove": False,
        "[python]": {"editor.formatOnSave": False},
    }
    folders = [{"path": "web"}, {"name": "API", "path": "../api"}]
    file = save(tmp_path, {"folders": folders, "settings": settings}, "in/team.code-workspace")
    entry = read(file).accepted()["git"]
    assert entry.target[1:] == [str(tmp_path / "in/web"), str(tmp_path / "api"), "80"]
    assert entry.options["cwd"] == tmp_path / "in/web"
    assert entry.options["env"]["PATH"] == os.environ["PATH"] + os.pathsep + "/bin"
    settings["chat.mcp.access"] = "none"
    with pytest.raises(ValueError, match=re.escape("chat.mcp.access")):
        read(save(tmp_path, {"folders": folders, "settings": settings}, "team.code-workspace"))


def test_claude_codes_entries_for_the_project_that_we_run_in_come_on_top(tmp_path, monkeypatch):
    local = {"a": {"command": "local", "args": ["${CLAUDE_PROJECT_DIR}"]}}
    projects = {
        (tmp_path / "shop").as_posix(): {"mcpServers": local},
        "/other": {"mcpServers": {"c": {"command": "other"}}},
    }
    entries = {"a": {"command": "user"}, "b": {"command": "user"}}
    file = save(tmp_path, {"mcpServers": entries, "projects": projects}, ".claude.json")
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    targets = {key: entry.target for key, entry in read(file).listed.items()}
    assert targets == {"a": ["local", str(tmp_path / "shop")], "b": ["user"]}


def test_gemini_takes_variables_from_its_env_file_and_prefers_http_url(entryFor, tmp_path):
    save(tmp_path, "UNSET=file\nKEY=file\n", ".gemini/.env")
    entry = entryFor("Gemini CLI", httpUrl=URL, url=f"{URL}/sse", headers={"A": "$UNSET $KEY"})
    assert (entry.target, entry.options["headers"]) == (URL, {"A": "file k"})


def test_codex_passes_on_the_variables_that_it_names(entryFor):
    env = entryFor("Codex", command="a", env_vars=[{"name": "KEY"}, "UNSET"]).options["env"]
    assert (env["KEY"], "UNSET" in env) == ("k", False)
    keys = {"http_headers": {"A": "a"}, "env_http_headers": {"B": "KEY", "C": "UNSET"}}
    options = entryFor("Codex", url=URL, bearer_token_env_var="KEY", scopes=["r"], **keys).options
    assert options["headers"] == {"A": "a", "B": "k", "Authorization": "Bearer k"}
    assert options["scopes"] == []
    assert entryFor("Codex", command="a", scopes=["r"]).options["scopes"] == ["r"]
    with pytest.raises(ValueError, match='"UNSET" has no token'):
        entryFor("Codex", url=URL, bearer_token_env_var="UNSET")
    with pytest.raises(ValueError, match="unencrypted"):
        entryFor("Codex", url="http://a.example/mcp", bearer_token_env_var="KEY")


def test_zeds_earlier_form_and_its_timeout_for_all(tmp_path):
    entry = {"source": "custom", "command": {"path": "a", "args": ["b"]}, "settings": {}}
    file = save(tmp_path, {"context_servers": {"a": entry}, "context_server_timeout": 90})
    listed = read(file).accepted()["a"]
    assert (listed.target, listed.options["timeout"]) == (["a", "b"], 90)


@pytest.mark.parametrize(
    ("host", "entry"),
    [
        ("Claude Code", {"type": "ws", "url": "wss://a.example"}),
        ("VS Code", {"command": "a", "sandboxEnabled": True, "sandbox": {"network": {}}}),
        ("VS Code", {"type": "http", "url": "unix:///run/a.sock#/mcp"}),
        ("Gemini CLI", {"tcp": "localhost:1"}),
        ("Zed", {"settings": {"token": "t"}}),
        ("Codex", {"command": "a", "environment_id": "remote"}),
    ],
)
def test_an_entry_that_only_its_host_can_run_is_left_out(tmp_path, host, entry):
    name, form = HOSTS[host]
    file = save(tmp_path, form({"files": {"command": "a"}, "docs": entry}), name)
    assert (list(read(file).foreign), offered(upstreams(file))) == (["docs"], FILES)


def zedProfile(tools, **more):
    return {"context_servers": {"files": {"tools": tools}}, **more}


def zedRule(name, **rule):
    return {"agent": {"tool_permissions": {"tools": {name: rule}}}}


WITHOUT_DROP = DOCS | FILES - {"files_drop"}
ONLY_READ = DOCS | {"files_read"}
OFF, READ = {"files_*": False}, {"files_read": True}
SWITCHES = {
    "opencode": [
        ({"tools": {"read": False, "write": False}, "permission": {"bash": "ask"}}, DOCS | FILES),
        *(({"tools": {name: False}}, DOCS) for name in ("files", "files*", "files_*", "f?les_*")),
        ({"tools": OFF | READ}, ONLY_READ),
        ({"tools": READ | OFF}, DOCS),
        ({"tools": {"files_drop": False, "files_*": True}}, WITHOUT_DROP),
        ({"tools": {"files_drop": False}, "permission": "allow"}, WITHOUT_DROP),
        ({"permission": {"*": "deny", "docs_*": "allow", "files_read": "allow"}}, ONLY_READ),
        ({"permission": {"files_drop": {"*": "allow", "/etc/*": "ask"}}}, WITHOUT_DROP),
        ({"permission": "deny"}, set()),
        ({"permissions": [{"action": "files_dr*", "effect": "deny"}]}, WITHOUT_DROP),
        ({"agent": {"build": {"tools": {"files_drop": False}}}}, WITHOUT_DROP),
        ({"agent": {"plan": {"permission": {"files_drop": "deny"}}}}, WITHOUT_DROP),
        ({"mode": {"plan": {"tools": OFF | READ}}}, ONLY_READ),
        ({"agent": {"plan": {"tools": {"*": False}}}}, DOCS | FILES),
        ({"agent": {"plan": {"tools": {"*": False}}}, "default_agent": "plan"}, set()),
        ({"tools": OFF, "agent": {"build": {"tools": {"files*": True}}}}, DOCS | FILES),
        ({"tools": OFF, "agent": {"plan": {"tools": {"files*": True}}}}, DOCS),
        ({"excludeTools": ["files_drop"]}, WITHOUT_DROP),
    ],
    "Zed": [
        ({"git": {"enabled": False}, "enable_language_server": False}, DOCS | FILES),
        ({"agent": {"profiles": {"ask": {"enable_all_context_servers": False}}}}, DOCS | FILES),
        ({"disable_ai": True}, set()),
        ({"agent": {"default_profile": "ask"}}, set()),
        ({"agent": {"profiles": {"write": zedProfile({"drop": False})}}}, WITHOUT_DROP),
        ({"agent": {"profiles": {"other": zedProfile({"drop": False})}}}, WITHOUT_DROP),
        (
            {"agent": {"default_profile": "a", "profiles": {"a": zedProfile({"read": True})}}},
            {"files_read"},
        ),
        ({"agent": {"tool_permissions": {"default": "deny"}}}, set()),
        *((zedRule("mcp:files:drop", default=it), WITHOUT_DROP) for it in ("deny", "confirm")),
        (zedRule("mcp:files:drop", default="allow"), DOCS | FILES),
        (zedRule("terminal", default="deny"), DOCS | FILES),
    ],
}


@pytest.mark.parametrize(
    ("host", "settings", "expected"),
    [(host, *each) for host, cases in SWITCHES.items() for each in cases],
)
def test_a_hosts_switches_close_what_they_close_there(tmp_path, host, settings, expected):
    name, form = HOSTS[host]
    document = form({"files": {"command": "a"}, "docs": {"command": "b"}}) | settings
    file = save(tmp_path, document, name)
    assert offered(upstreams(file)) == expected
    # One that has no tool left is not started, so its prompts and resources are closed too.
    assert set(read(file).listed) == {each.partition("_")[0] for each in expected}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"tools": {"drop": {"approval_mode": "prompt"}}}, {"read", "delete"}),
        ({"tools": {"drop": {"enabled": False}}}, {"read", "delete"}),
        ({"default_tools_approval_mode": "prompt"}, set()),
        (
            {"default_tools_approval_mode": "prompt", "tools": {"read": {"approval_mode": "auto"}}},
            {"read"},
        ),
        ({"omit_tools_from": ["deferred"], "required": True}, set(TOOLS)),
        ({"omit_tools_from": ["deferred", "direct", "code_mode"]}, set()),
    ],
)
def test_codex_closes_a_tool_that_needs_approval(tmp_path, keys, expected):
    own = 'sandbox_mode = "read-only"\nseen = 2026-01-01\n[tools]\nweb_search = false\n'
    file = save(tmp_path, own + asTOML({"files": {"command": "a", **keys}}), "config.toml")
    assert offered(upstreams(file)) == {f"files_{each}" for each in expected}


def test_a_mistake_in_toml_is_reported_with_its_line(tmp_path):
    with pytest.raises(ValueError, match=r"not valid TOML: .*line 2"):
        upstreams(save(tmp_path, "[mcp_servers.a]\ncommand = run\n", "config.toml"))


def test_an_entry_that_is_there_twice_and_the_same_is_served_once(tmp_path):
    entry = '"files": {"command": "a"}'
    text = f'{{"mcpServers": {{{entry}, {entry}}}, "servers": {{{entry}}}}}'
    assert offered(upstreams(save(tmp_path, text))) == FILES
