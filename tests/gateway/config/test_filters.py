"""What a file means to close is closed, or the start is refused."""

import re

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet import reactor
from twisted.logger import capturedLogs, formatEvent

from twisted_mcp import ProtocolError, Toolset
from twisted_mcp._toolset.toolset import registryOf
from twisted_mcp.gateway import Upstream, upstreams
from twisted_mcp.testing import connect

from ..support import ERAS, OURS, namesOf
from .hostfiles import TOOLS, offered, save

FILES = {f"files_{each}" for each in TOOLS}
DOCS = {f"docs_{each}" for each in TOOLS}
ALLOW_KEYS = ["tools", "includeTools", "allowedTools", "enabledTools"]
DENY_KEYS = ["excludeTools", "disabledTools", "disallowedTools", "deniedTools", "blockedTools"]
HOSTS_NAMES = [
    *("files_{}", "mcp__files__{}", "mcp_files_{}", "files__{}", "@files/{}", "files/{}"),
    *("mcp:files:{}", "files.{}", "files-{}", "files({})", "mcp__gateway__files_{}"),
    *("{}(path)", "mcp__files__{}(path:*)", " {} "),
]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The tools of the entry `files` with these keys, and of `docs` too if there are `settings`."""
    monkeypatch.setenv("RISKY", "drop, delete")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)

    def served(keys=None, settings=None):
        entries = {"files": {"command": "a", **(keys or {})}}
        if settings is not None:
            entries["docs"] = {"command": "b"}
        return offered(upstreams(save(tmp_path, {"mcpServers": entries, **(settings or {})})))

    return served


def spellings(key):
    snake = re.sub(r"([A-Z])", r"_\1", key).lower()
    return [key, snake, snake.upper(), snake.replace("_", "-"), key.lower(), f" {key} "]


def inPython(tools, names=TOOLS, name="files", prefix="files"):
    toolset = Toolset()
    toolset.mount(Upstream(name, ["a"], tools=tools), prefix)
    return {each.removeprefix(f"{prefix}_") for each in offered(toolset, names)}


@pytest.mark.parametrize("key", ALLOW_KEYS)
def test_an_allow_list_offers_only_what_it_names(served, key):
    for spelling in spellings(key):
        assert served({spelling: ["read"]}) == {"files_read"}
    assert served({key: "read,drop"}) == served({key: "read drop"}) == FILES - {"files_delete"}
    assert served({key: []}) == served({key: ""}) == served({key: ["${EMPTY}"]}) == set()
    assert served({key: None}) == served({key: ["*"]}) == FILES


@pytest.mark.parametrize("key", DENY_KEYS)
def test_a_deny_list_leaves_out_what_it_names(served, key):
    for spelling in spellings(key):
        assert served({spelling: ["drop", "delete"]}) == {"files_read"}
    for value in "drop, delete", ["drop, delete"], ["d*"], "${RISKY}", ["${RISKY}"], ["$RISKY"]:
        assert served({key: value}) == {"files_read"}
    assert served({key: []}) == served({key: None}) == served({key: [""]}) == FILES
    assert served({key: ["*"]}) == set()


@pytest.mark.parametrize(
    "keys",
    [
        {"tools": ["read", "drop"], "includeTools": ["read", "delete"]},
        {"tools": ["*"], "allowed_tools": ["read"]},
        {"tools": ["read"], "Tools": None, "TOOLS": ["*"]},
        {"tools": ["!drop"], "includeTools": ["read", "drop"]},
        {"tools": ["!${RISKY}"]},
        {"excludeTools": ["drop"], "disabledTools": ["delete"], "disabled_tools": []},
        {"enabled_tools": ["read", "drop"], "disabled_tools": ["drop"]},
        {"excludeTools": ["drop", "delete"], "autoApprove": ["drop"], "alwaysAllow": ["delete"]},
        {"options": {"toolFilter": {"mode": "allow", "list": ["read"]}, "logEnabled": True}},
        {"toolFilter": {"mode": "Block", "list": ["drop", "delete"]}},
        *({"tools": ["*", f"{mark}drop", f"{mark}del*"]} for mark in ("-", "~", "^", "not ")),
        *({"excludeTools": [it]} for it in ("dr*,de*", "d{rop,elete}", "mcp__old_name__d*")),
        {"env": {"RISKY": "d*"}, "excludeTools": ["${RISKY}"]},
    ],
    ids=str,
)
def test_allow_lists_intersect_and_deny_lists_add_up_in_any_order(served, keys):
    assert served(keys) == served(dict(reversed(keys.items()))) == {"files_read"}


@pytest.mark.parametrize("form", HOSTS_NAMES)
def test_a_tool_may_be_named_as_a_host_shows_it(served, form):
    name = form.format("delete")
    assert served({"excludeTools": [name]}) == FILES - {"files_delete"}
    assert served({"tools": [name]}) == {"files_delete"}
    assert served(settings={"tools": {"exclude": [name]}}) & FILES == FILES - {"files_delete"}
    assert inPython([f"!{name}"]) == {"read", "drop"}


def test_the_prefix_and_the_key_both_name_the_server(served):
    keys = {"prefix": "fs", "excludeTools": ["fs_delete", "mcp__files__drop"]}
    assert served(keys) == {"fs_read"}
    assert inPython(["!fs_read", "!mcp__my_files__drop"], name="My files", prefix="fs") == {
        "delete"
    }


def test_a_wildcard_does_not_take_in_every_tool_by_way_of_the_prefix():
    names = ["git_log", "git_push", "shell"]
    assert inPython(["git_*"], names, "git", "git") == {"git_log", "git_push"}
    assert inPython(["!git_*"], names, "git", "git") == {"shell"}
    assert inPython(["f*"]) == inPython(["*s*"]) == set()
    assert inPython(["files_*"]) == set(TOOLS)
    assert inPython(["!files_*"]) == inPython(["!mcp__files"]) == set()


def test_a_name_that_fits_two_tools_closes_both_and_opens_one():
    names = ["delete", "files_delete", "read"]
    assert inPython(["!files_delete"], names) == {"read"}
    assert inPython(["files_delete"], names) == {"files_delete"}


@pytest.mark.parametrize(
    "written",
    [
        *("Delete_File", "deleteFile", "delete-file", "delete file", "DELETE_*", " delete_file"),
        *("delte_file", "delete_flie", "delete_files", "delte_*", "delete", "!delete_file"),
        *(
            "fs_delete_file",
            "mcp__other__delete_file",
            "mcp__files__DeleteFile",
            "files_delte_file",
        ),
        *("delete.*", "^del", "/^delete_/i", "delete_(file|dir)", "(?i)DELETE.+", "files_delete.*"),
        *("delete_file|move_file", "{delete_file,move_file}", "delete_file\u200b"),
    ],
)
def test_an_exclusion_that_only_nearly_matches_closes_the_tool(written):
    assert inPython([f"!{written}"], ["delete_file", "read_file"]) == {"read_file"}


def test_an_exclusion_that_matches_or_is_like_no_tool_closes_nothing_else():
    names = ["get_issue", "set_issue", "list_users", "Get_issue"]
    assert inPython(["!get_issue"], names) == set(names[1:])
    assert inPython(["!delete_issue", "!purge_*", "!(", "![", "!?"], names) == set(names)


def test_a_near_miss_in_an_allow_list_opens_nothing():
    assert inPython(["Read", "dorp", "del.*", "other_read", "files", "^read", "-drop"]) == set()


def test_a_mapping_is_not_taken_for_the_names_to_offer():
    with pytest.raises(TypeError, match="list of the names"):
        Upstream("files", ["a"], tools={"delete": False})


@pytest.mark.parametrize(
    "keys",
    [
        *({"disabled": value} for value in (True, "true", " True")),
        *({"enabled": value} for value in (False, "false")),
        {"isActive": False},
        *({key: value} for key in ("type", "transport") for value in ("disabled", "Off", False)),
        {"excludeTools": "all"},
        {"enabled": True, "disabled": True},
        {"Disabled": True, "disabled": False},
        {"disabled": True, "readOnly": True, "url": "${UNSET}"},
    ],
    ids=str,
)
def test_an_entry_that_is_turned_off_is_not_served(served, keys):
    assert served(keys) == set()


def test_scopes_add_up(tmp_path, monkeypatch):
    monkeypatch.setenv("MORE", "c d")
    entry = {"command": "a", "scopes": "a b", "Scopes": ["${MORE}"], "SCOPES": []}
    [registry] = registryOf(upstreams(save(tmp_path, {"servers": {"a": entry}}))).mounts
    assert registry.scopes == set("abcd")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("readOnly", "maybe"), ("readonly", 1), ("writable", False)],
        *[("prompts", {"a": False}), ("resources", False), ("pinned", "sha256:1")],
        *[("overrides", ["delete"]), ("sandbox", {"network": {}})],
        *[("sandboxEnabled", True), ("mode", "read-only"), ("status", "disabled")],
        *[("include_tags", ["safe"]), ("exclude_tags", ["risky"]), ("access_groups", ["a"])],
        *[("allowed_params", {"read": ["path"]}), ("available_on_public_internet", False)],
        *[("tools", {"delete": {"enabled": False}}), ("tools", {"delete": False})],
        *[("tools", False), ("excludeTools", True), ("excludeTools", [{"name": "delete"}])],
        *[("default_tools_approval_mode", "prompt"), ("requireApproval", "always")],
        *[("ask", ["delete"]), ("permissions", {"deny": ["delete"]}), ("exclude", "delete")],
        *[("toolFilter", {"list": ["delete"]}), ("toolFilter", {"mode": "not", "list": []})],
        *[("disabled", "yes"), ("disabled", 1), ("enabled", 0), ("disable", True)],
        *[("autoStart", False), ("rateLimit", 5), ("user", "nobody"), ("_disabled", True)],
        *[("scope", "admin"), ("requiredScopes", ["a"]), ("verboten", ["delete"])],
        *[("noSandbox", False)],
        *[("enableSafeMode", True), ("allowOnlyRead", True), ("accessControl", True)],
        *[("skipApproval", False), ("disableSandbox", False), ("allowWithoutApproval", False)],
        *[("restrictTo", []), ("status", "paused"), ("mode", "safe"), ("write", "no")],
        *[("dryRun", "yes"), ("excludeTools", ["!read"])],
    ],
    ids=str,
)
def test_a_key_that_may_close_something_and_is_not_honoured_stops_the_start(served, key, value):
    with pytest.raises(ValueError, match=f'entry "files": "{key}"'):
        served({key: value})


@pytest.mark.parametrize(
    ("keys", "saying"),
    [
        ({"excludeTools": ["${UNSET}"]}, "has no value"),
        ({"excludeTools": ["$UNSET"]}, "has no value"),
        ({"scopes": ["${EMPTY}"]}, "guards nothing"),
        ({"shared": False, "Shared": True}, "disagree"),
        ({"options": {"authTokens": ["t"]}}, "authTokens"),
    ],
)
def test_a_guard_whose_value_is_in_doubt_stops_the_start(served, keys, saying):
    with pytest.raises(ValueError, match=saying):
        served(keys)


def mistyped(key):
    for at in range(len(key)):
        yield key[:at] + key[at + 1 :]
        yield key[:at] + "x" + key[at + 1 :]
        yield key[:at] + key[at : at + 2][::-1] + key[at + 2 :]


@pytest.mark.parametrize("key", [*ALLOW_KEYS, *DENY_KEYS, "enabled", "disabled"])
def test_a_mistyped_key_neither_opens_anything_nor_gets_the_opposite_suggested(served, key):
    value = {"enabled": False, "disabled": True}.get(key, ["delete"])
    meant = served({key: value})
    for typed in mistyped(key):
        try:
            result = served({typed: value})
        except ValueError as error:
            suggested = re.findall(r'did you mean "(\w+)"', str(error))
            result = served({suggested[0]: value}) if suggested else meant
        assert result == meant, typed


@pytest.mark.parametrize(
    "key",
    [
        "noTools",
        "!tools",
        "-tools",
        "unallowedTools",
        "notAllowedTools",
        "uncludeTools",
        "encludeTools",
        "hiddenTools",
        "toolsOff",
        "unblockedTools",
        "unenabled",
        "nodisabled",
    ],
)
def test_a_key_that_may_be_the_opposite_of_ours_gets_no_suggestion(served, key):
    with pytest.raises(ValueError, match="may close or guard") as raised:
        served({key: ["delete"]})
    assert "did you mean" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        *({"mcp": {"excluded": it}} for it in (["files"], "files", ["Files "], ["f*"])),
        *({"mcp": {"allowed": it}} for it in (["docs"], "docs", ["DOCS", "other"], ["d*"])),
        {"mcp": {"allowed": ["docs", "files"], "excluded": ["files"]}},
        {"mcp": {"allowed": ["docs", "files"]}, "allowMCPServers": ["docs"]},
        {"mcp.excluded": ["files"]},
        *({"mcp": {"allowed": ["*", it]}} for it in ("!files", "-files", "not files")),
        {"mcp": {"excluded": ["other, files"]}},
        {"disabledMcpServers": {"files": {"command": "a"}}},
        {"permissions": {"deny": ["mcp__files__"]}},
        {"excludeMCPServers": ["files"]},
        {"disabled_mcp_servers": ["files"]},
        {"disabledMcpjsonServers": ["files"], "enableAllProjectMcpServers": True},
        {"enabledMcpjsonServers": ["docs"]},
        {"deniedMcpServers": [{"serverName": "files"}]},
        {"allowedMcpServers": [{"serverName": "docs"}]},
        {"projects": {"/a": {}, "/b": {"disabledMcpServers": ["files"]}}},
        *({"permissions": {"deny": [it]}} for it in ("mcp__files", "mcp__files__*", "mcp__f*")),
        {"tools": {"exclude": ["mcp_files_*"]}},
        {"tools": {"files*": False}},
        {"tools": {"files": False}},
        {"permission": {"files_*": "ask"}},
        {"tools": ["fs_read", "read", "@docs"], "allowedTools": ["fs_read", "@files/read"]},
    ],
    ids=str,
)
def test_a_server_that_is_closed_beside_the_entries_is_not_served(served, settings):
    with capturedLogs() as events:
        assert served(settings=settings) == DOCS
    [said] = map(formatEvent, events)
    assert "'files' is closed by" in said


@pytest.mark.parametrize(
    "settings",
    [
        {"mcp": {"allowed": []}},
        {"allowedMcpServers": []},
        {"permissions": {"deny": ["mcp__*"]}},
        {"permissions": {"ask": ["*"]}},
        {"tools": {"*": False}},
        {"tools": {"enabled": False}},
        {"permissions": {"default": "deny"}},
        {"permissions": {"deny": ["mcp"]}},
        {"disabledMcpServers": ["all"]},
        {"tools": []},
    ],
    ids=str,
)
def test_every_server_can_be_closed_beside_the_entries(served, settings):
    assert served(settings=settings) == set()


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["mcp__files__delete"], "allow": ["mcp__files"]}},
        {"permissions": {"ask": ["mcp__files__del*"]}},
        {"permissions": {"deny": ["mcp__Files__Delte"]}},
        {"permissions": {"deny": ["mcp__f*__delete"]}},
        {"projects": {"/a": {"permissions": {"deny": ["mcp__files__delete"]}}}},
        {"disallowedTools": ["mcp__files__delete"]},
        {"permissions": {"deny": ["Mcp(files:delete)", "Shell(rm)"]}},
        {"tools": {"files_delete": {"enabled": False}}},
        *({"tools": {"files_delete": it}} for it in ("deny", "off", 0, {"disabled": True})),
        *({key: {"files_delete": "deny"}} for key in ("permissions", "toolPermissions")),
        {"permissions": {"deny": ["MCP(files/delete)"]}},
        {"hooks": {"BeforeTool": [{"matcher": "^(files__delete|write_.*)$"}]}},
        {"tools": {"confirmationRequired": ["mcp_files_delete"]}},
        {"excludeTools": ["files__delete"]},
        {"amp.tools.disable": ["mcp__files__delete"]},
        {"chat.tools.eligibleForAutoApproval": {"files/delete": False}},
        {"tools": {"files_delete": False, "files_read": True}},
        {"permission": {"files_delete": "deny", "files_read": "allow"}},
        {"permission": {"files_delete": {"*": "allow", "/etc/*": "deny"}}},
        {"tools": ["@docs", "@files/read", "@files/drop"]},
    ],
    ids=str,
)
def test_a_tool_that_is_closed_beside_the_entries_is_not_offered(served, settings):
    assert served(settings=settings) == DOCS | FILES - {"files_delete"}


@pytest.mark.parametrize(
    "name",
    [
        *("delete", "Delete", "delete(x, y)", "*_delete", "mcp__*__delete"),
        *("^del", "move,delete", "{move,delete}"),
    ],
)
def test_a_tool_that_is_named_with_no_server_is_closed_on_all(served, name):
    left = served(settings={"tools": {"exclude": [name]}})
    assert left == (DOCS | FILES) - {"docs_delete", "files_delete"}


@pytest.mark.parametrize("name", ["mcp__git_hub__push", "git_hub_push", "@git_hub/push"])
def test_a_rule_for_one_server_spares_another_whose_name_begins_alike(tmp_path, name):
    entries = {"git": {"command": "a"}, "git_hub": {"command": "b"}}
    file = save(tmp_path, {"mcpServers": entries, "permissions": {"deny": [name]}})
    assert offered(upstreams(file), ["push"]) == {"git_push"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"mcp": {"excluded": ["flies"]}}, "mcp.excluded"),
        ({"mcp": {"excluded": ["^files$|^x$"]}}, "mcp.excluded"),
        ({"mcp": {"allowed": {"files": False}}}, "mcp.allowed"),
        ({"settings": {"mcp": {"excluded": ["files"]}}}, "settings.mcp.excluded"),
        ({"mcp": False}, "mcp"),
        ({"mcp": {"exclued": ["files"]}}, "mcp.exclued"),
        ({"mcp": {"alowed": ["docs"]}}, "mcp.alowed"),
        ({"mcp": {"enabled": False}}, "mcp.enabled"),
        ({"mcp": {"files": {"enabled": False}}}, "mcp.files.enabled"),
        ({"permisions": {"deny": ["mcp__files__delete"]}}, "permisions.deny"),
        ({"permissions": {"deny": ["mcp__file__delete"]}}, "permissions.deny"),
        ({"permissions": {"defaultMode": "dontAsk"}}, "permissions.defaultMode"),
        ({"deniedMcpServers": [{"serverCommand": ["a"]}]}, "deniedMcpServers"),
        ({"allowedMcpServers": [{"serverUrl": "https://*"}]}, "allowedMcpServers"),
        ({"hooks": {"PreToolUse": [{"matcher": "mcp__files__.*"}]}}, "hooks.PreToolUse"),
        ({"hooks": {"BeforeTool": [{"hooks": []}]}}, "hooks.BeforeTool"),
        *(
            ({"hooks": {"preToolUse": [{"matcher": it}]}}, "hooks.preToolUse")
            for it in ("@files", "@files/delete", ".+", "Bash|.*", "^(?!Read$)")
        ),
        ({"hooks": {"beforeMCPExecution": [{"command": "a"}]}}, "hooks.beforeMCPExecution"),
        ({"hooks": {"PreToolUse": {"command": "a"}}}, "hooks.PreToolUse"),
        ({"excludeTools": ["!read"]}, "excludeTools"),
        ({"disabledMcpServers": ["!docs"]}, "disabledMcpServers"),
        ({"files": {"disabled": True}}, "files.disabled"),
        ({"mcp": {"files": False}}, "mcp.files"),
        ({"serverStates": {"files": "off"}}, "serverStates.files"),
        ({"tools": {"files": {"delete": False}}}, "tools.files.delete"),
        ({"defaults": {"disabled": True}}, "defaults.disabled"),
        ({"defaults": {"tools": ["read"]}}, "defaults.tools"),
        ({"options": {"readOnly": True}}, "options.readOnly"),
        ({"safeMode": True}, "safeMode"),
        ({"admin": {"mcp": {"enabled": False}}}, "admin.mcp.enabled"),
        ({"policyPaths": ["p.toml"]}, "policyPaths"),
        ({"tools": {"sandbox": "docker"}}, "tools.sandbox"),
        ({"sandbox": True}, "sandbox"),
        ({"chat.mcp.access": "none"}, "chat.mcp.access"),
        ({"chat.mcp.enabled": False}, "chat.mcp.enabled"),
        ({"amp.mcpPermissions": [{"matches": {}, "action": "reject"}]}, "amp.mcpPermissions"),
        ({"amp.permissions": [{"tool": "*", "action": "ask"}]}, "amp.permissions"),
        ({"amp.tools.enable": ["read"]}, "amp.tools.enable"),
        ({"toolsSettings": {"@files/read": {"path": "/a"}}}, "toolsSettings.@files/read"),
        (
            {"agent": {"tool_permissions": {"tools": {"mcp:files:read": {"default": "deny"}}}}},
            "mcp:",
        ),
        ({"agent": {"profiles": {"a": {"enable_all_context_servers": False}}}}, "context_servers"),
        ({"mcpProxy": {"options": {"authTokens": ["t"]}}}, "authTokens"),
        ({"mcpProxy": {"options": {"toolFilter": {"mode": "block"}}}}, "toolFilter"),
        ({"allowedTools": ["files_read"]}, "allowedTools"),
        ({"includeTools": ["read"]}, "includeTools"),
        ({"readOnly": True}, "readOnly"),
        ({"scopes": ["admin"]}, "scopes"),
        ({"disabled": ["files"]}, "disabled"),
        ({"disabled": {"files": True}}, "disabled.files"),
        ({"serversToSkip": ["files"]}, "serversToSkip"),
        ({"defaults": {"toolDenylist": ["delete"]}}, "defaults.toolDenylist"),
        ({"overrides": {"files": {"disabled": True}}}, "overrides.files.disabled"),
        ({"policy": {"rules": [{"deny": "mcp__files__delete"}]}}, "policy.rules"),
        ({"servers": {"files": {"disabled": True}}}, "files"),
    ],
    ids=str,
)
def test_a_setting_that_may_close_something_and_is_not_honoured_stops_the_start(
    served, settings, named
):
    with pytest.raises(ValueError, match=f'servers.json: "[^"]*{re.escape(named)}'):
        served(settings=settings)


HARMLESS = {
    "Claude Desktop": ({}, {"globalShortcut": "", "preferences": {"quickEntryShortcut": "off"}}),
    "Claude Code": (
        {"type": "stdio", "alwaysLoad": True},
        {
            "permissions": {
                "allow": ["mcp__files__read"],
                "deny": ["Read(./.env)", "Bash(rm *)", "mcp__other__delete"],
                "defaultMode": "acceptEdits",
                "disableBypassPermissionsMode": "disable",
            },
            "enabledMcpjsonServers": ["docs"],
            "enableAllProjectMcpServers": True,
            "disabledMcpServers": ["claude.ai Files", "plugin:docs:docs"],
            "blockedMarketplaces": [{"source": "docs"}],
            "sandbox": {"enabled": True, "network": {"allowedDomains": ["a.example"]}},
            "hooks": {
                "PreToolUse": [{"matcher": "Bash(git *)|Notebook.*"}],
                "PostToolUse": [{"matcher": "*"}],
            },
            "toolUsage": {"mcp__files__list_allowed": {"usageCount": 1}},
            "tipsHistory": {"permissions": 3},
            "cachedGrowthBookFeatures": {"tengu_mcp_tool_search_disabled": True},
            "projects": {"/a": {"allowedTools": [], "enabledMcpjsonServers": [], "mcpServers": {}}},
        },
    ),
    "VS Code": (
        {"dev": {"watch": "*.ts"}, "gallery": True, "version": "1", "sandboxEnabled": False},
        {
            "inputs": [],
            "sandbox": {"filesystem": {"denyRead": ["~/.ssh"]}},
            "files.exclude": {"**/.git": True, "docs": True},
            "chat.mcp.access": "all",
            "chat.mcp.discovery.enabled": False,
            "chat.tools.terminal.autoApprove": {"rm": False},
            "git.enabled": False,
        },
    ),
    "Gemini CLI": (
        {"trust": False, "timeout": 600, "description": "Read-only files"},
        {
            "mcp": {"serverCommand": "a", "enabled": True, "excluded": []},
            "tools": {
                "core": ["read_file"],
                "allowed": ["run_shell_command(git)"],
                "exclude": ["write_file", "run_shell_command(rm)"],
                "sandbox": False,
                "useRipgrep": False,
                "disableLLMCorrection": True,
            },
            "allowedTools": ["ShellTool(git status)"],
            "security": {"disableYoloMode": True, "auth": {"selectedType": "oauth-personal"}},
            "telemetry": {"enabled": False},
            "admin": {"mcp": {"enabled": True}},
            "context": {
                "fileFiltering": {"respectGitIgnore": True},
                "includeDirectories": ["docs"],
            },
        },
    ),
    "Copilot CLI": ({"tools": ["*"], "deferTools": "never", "filterMapping": "none"}, {}),
    "Codex": (
        {"startup_timeout_sec": 20, "required": True, "default_tools_approval_mode": "approve"},
        {"approval_policy": "on-request"},
    ),
    "Cline, Roo and Kiro": (
        {"autoApprove": ["read"], "alwaysAllow": [], "watchPaths": ["a"], "disabled": "false"},
        {"powers": {"mcpServers": {"files": {"env": {"DEBUG": "false"}}}}},
    ),
    "Amazon Q": ({}, {"tools": ["*"], "allowedTools": ["fs_read"], "resources": ["file://a"]}),
    "Continue": ({"name": "Files", "connectionTimeout": 5000, "faviconUrl": "a"}, {}),
    "FastMCP": ({"transport": "stdio", "icon": "a", "authentication": None}, {}),
    "mcp-proxy": ({"options": {"panicIfInvalid": False}}, {"mcpProxy": {"addr": ":9090"}}),
    "comments": ({"_comment": "Disabled once", "//": ["a"], "readOnly": False}, {"$schema": "a"}),
}


@pytest.mark.parametrize("host", HARMLESS)
def test_what_a_host_keeps_for_itself_closes_nothing_and_gets_no_warning(served, host):
    with capturedLogs() as events:
        assert served(*HARMLESS[host]) == FILES | DOCS
    assert not events


@pytest.mark.parametrize("keys", [{"colour": "blue"}, {"oauth": {"clientId": "a"}}], ids=str)
def test_another_key_that_cannot_close_anything_gets_a_warning(served, keys):
    with capturedLogs() as events:
        assert served(keys) == FILES
    [warning] = map(formatEvent, events)
    assert re.search(f"{next(iter(keys))!r} is .*ignored", warning)


@pytest.mark.parametrize(
    "document",
    [
        {"amp.mcpServers": {"files": {"command": "a"}}},
        {"mcpServers": [{"name": "files", "command": "a"}]},
    ],
    ids=["Amp", "Continue"],
)
def test_a_file_in_a_form_that_is_not_read_is_refused_with_the_form_to_use(tmp_path, document):
    with pytest.raises(ValueError, match=re.escape('write {"mcpServers"')):
        upstreams(save(tmp_path, document))


@pytest.mark.parametrize("revision", ERAS)
@ensureDeferred
async def test_a_closed_tool_is_hidden_and_cannot_be_called_by_any_name(tmp_path, revision):
    entry = {"command": OURS[0], "args": OURS[1:], "disabled_tools": ["up_pid", "Histroy"]}
    file = save(tmp_path, {"mcpServers": {"up": entry}, "permissions": {"ask": ["mcp__up__job"]}})
    with capturedLogs() as events:
        async with connect(upstreams(file), clock=reactor, revision=revision) as client:
            # The first calls come before the upstream has listed its tools.
            for name in "up_pid", "pid", "up_history", "up_job", "UP_PID", "up_up_pid":
                for more in {}, {"task": {}}:
                    with pytest.raises(ProtocolError, match=name):
                        await client.request("tools/call", {"name": name, "arguments": {}, **more})
            listed = await namesOf(client)
    assert "up_add" in listed
    assert not {"up_pid", "up_history", "up_job"} & set(listed)
    [warning] = [text for text in map(formatEvent, events) if "no tool" in text]
    assert re.fullmatch('up has no tool that matches "Histroy", .*: "history"', warning)
