"""Variables in the file of upstreams."""

import os

import pytest

from twisted_mcp._gateway.config.reading import read

from .hostfiles import save, sources


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "outer")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)

    def load(name="servers.json", **entry):
        [(_, target, options)] = sources(save(tmp_path, {"mcpServers": {"a": entry}}, name))
        return target, options

    return load


def test_an_entrys_own_env_counts_in_every_key(load, tmp_path):
    env = {"KEY": "own", "OTHER": "${KEY}!"}
    command, options = load(command="${KEY}", args=["${OTHER}"], cwd="${KEY}", env=env)
    assert (command, options["cwd"]) == (["own", "own!"], tmp_path / "own")
    assert options["env"]["OTHER"] == "own!"
    url, options = load(url="https://a.example/${KEY}", headers={"A": "${KEY}"}, env=env)
    assert (url, options["headers"]) == ("https://a.example/own", {"A": "own"})


@pytest.mark.parametrize(
    ("written", "env", "value"),
    [
        ("${KEY}", {}, "outer"),
        ("${KEY}", {"KEY": "bin:${KEY}"}, "bin:outer"),
        ("${KEY}", {"KEY": "${EMPTY}", "EMPTY": "${KEY}"}, "outer"),
        ("${KEY}", {"KEY": None}, "outer"),
        ("${env:KEY}", {"KEY": "own"}, "outer"),
        ("${env:UNSET}", {"UNSET": "own"}, "own"),
        ("${UNSET:-none}", {"UNSET": 80}, "80"),
        ("${EMPTY:-a b}${EMPTY}", {}, "a b"),
        ("${UNSET:-${KEY}}/${KEY:-${UNSET}}", {}, "outer/outer"),
        ("a${/}b${pathSeparator}", {}, f"a{os.sep}b{os.sep}"),
    ],
)
def test_the_value_of_a_variable(load, written, env, value):
    assert load(command="a", args=[written], env=env)[0] == ["a", value]


def test_a_value_is_not_filled_in_again(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "${KEY}\\1")
    assert load(command="a", args=["${P}"], env={"P": "${PASSWORD}"})[0] == ["a", "${KEY}\\1"]


@pytest.mark.parametrize(
    "text", ["${1}", "${1:-a}", "${@}", "$$", "$1", "${#a}", "${a%.txt}", "${a:0:2}", "${}", "$KEY"]
)
def test_text_that_is_no_variable_of_a_hosts_stays(load, text):
    command, options = load(command="a", args=[text], env={"A": text})
    assert (command[1], options["env"]["A"]) == (text, text)


@pytest.mark.parametrize(
    ("name", "unset"),
    [
        (".gemini/settings.json", ""),
        ("settings.json", "$UNSET"),
        (".copilot/mcp-config.json", "$UNSET"),
    ],
)
def test_a_name_with_no_braces_is_filled_in_for_the_hosts_that_do_so(load, name, unset):
    env = load(name, command="a", env={"A": "$KEY", "B": "pa$UNSET $$KEY"})[1]["env"]
    assert (env["A"], env["B"]) == ("outer", f"pa{unset} $$KEY")


def test_a_name_with_no_braces_that_is_taken_as_text_gets_a_warning(load, tmp_path):
    load(command="sh", args=["-c", "echo $EMPTY"], env={"A": "$KEY", "B": "pa$UNSET"})
    [warning] = read(tmp_path / "servers.json").warnings["a"]
    assert warning == "$KEY is taken as text; for the variable, write ${KEY}"


def test_the_workspace_is_above_an_editors_own_folder(load, tmp_path):
    arguments = ["${workspaceFolder}", "${workspaceFolderBasename}"]
    command, _ = load(".vscode/mcp.json", command="a", args=arguments)
    assert command == ["a", str(tmp_path), tmp_path.name]


def test_a_shell_is_left_its_own_variables_and_those_of_the_entry(load):
    script = 'n=1; for f in *; do run "${f}" ${n} "${TOKEN}" ${KEY}; done'
    command, _ = load(command="/bin/sh", args=["-ec", script, "${TOKEN}"], env={"TOKEN": "t"})
    assert command[2:] == [script.replace("${KEY}", "outer"), "t"]


def test_a_secret_that_mcp_remote_fills_in_stays_off_its_command_line(load):
    arguments = ["mcp-remote", "https://a.example", "--header", "Authorization:${KEY}"]
    command, options = load(command="npx", args=arguments, env={"KEY": "Bearer t"})
    assert (command[1:], options["env"]["KEY"]) == (arguments, "Bearer t")


@pytest.mark.parametrize(
    "text",
    [
        "${UNSET}",
        "${input:api-key}",
        "${config:a.b}",
        "${file:~/key}",
        "${user_config.key}",
        "${{ secrets.KEY }}",
        "${workspaceFolder:other}",
    ],
)
def test_a_variable_that_has_no_value_here_stops_the_start(load, text):
    with pytest.raises(ValueError, match="has no value") as raised:
        load(command="a", env={"A": text})
    assert text in str(raised.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "a", "env": "KEY=hunter2"},
        {"command": "a", "args": "--key hunter2"},
        {"command": "a", "env": {"A": "hunter2${UNSET}"}},
        {"command": "a '${A}", "env": {"A": "hunter2"}},
        {"command": "a", "env": {"A": "hunter2"}, "environment": {"A": "b"}},
        {"command": "a", "accessToken": "hunter2"},
        {"url": "${A}", "env": {"A": "hunter2"}},
        {"url": "https://a.example", "headers": "Authorization: hunter2"},
    ],
    ids=str,
)
def test_a_secret_is_not_quoted_in_a_refusal(load, entry):
    with pytest.raises(ValueError, match='entry "a"') as raised:
        load(**entry)
    assert "hunter2" not in str(raised.value)
