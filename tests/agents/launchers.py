"""How each host is told of the model and the server, with its telemetry and updates off.

A launcher writes the settings into `home`, and returns the host's arguments and variables.
`server` is a URL, or the command that serves stdio.
"""

import json

from . import model

KEY = "not-a-key"
PROMPT = "Use the tools."
# In seconds, for a server to start on a busy machine.
PATIENCE = 60


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def entryFor(server, **remote):
    return remote if isinstance(server, str) else {"command": server[0], "args": server[1:]}


def claude(home, modelUrl, server):
    servers = {"mcpServers": {"ours": entryFor(server, type="http", url=server)}}
    arguments = [
        *("--print", PROMPT),
        *("--mcp-config", json.dumps(servers), "--strict-mcp-config"),
        *("--permission-mode", "default", "--allowedTools", "mcp__ours", "--tools", ""),
    ]
    return arguments, {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": modelUrl,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
        # Otherwise the model would have to search for the tools before it saw them.
        "ENABLE_TOOL_SEARCH": "false",
        "MCP_TIMEOUT": str(PATIENCE * 1000),
    }


def codex(home, modelUrl, server):
    entry = entryFor(server, url=server) | {"required": True, "startup_timeout_sec": PATIENCE}
    settings = {
        # With these two it answers some forms itself.
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",
        "model": "scripted",
        "model_provider": "local",
        "model_providers.local.name": "local",
        "model_providers.local.base_url": f"{modelUrl}/v1",
        "model_providers.local.env_key": "LOCAL_KEY",
        "model_providers.local.wire_api": "responses",
        "analytics.enabled": False,
        "check_for_update_on_startup": False,
        "features.apps": False,
        "features.plugins": False,
        "feedback.enabled": False,
        **{f"mcp_servers.ours.{key}": value for key, value in entry.items()},
    }
    # TOML writes these values as JSON does.
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    write(home / ".codex/config.toml", "".join(lines))
    return ["exec", "--skip-git-repo-check", PROMPT], {"LOCAL_KEY": KEY}


def gemini(home, modelUrl, server):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "mcpServers": {"ours": entryFor(server, httpUrl=server) | {"trust": True}},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "telemetry": {"enabled": False},
    }
    write(home / ".gemini/settings.json", json.dumps(settings))
    # With no model named, it would first ask one model to choose another.
    return ["--model", "gemini-2.5-flash", "--prompt", PROMPT], {
        "GEMINI_API_KEY": KEY,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GOOGLE_GEMINI_BASE_URL": modelUrl,
    }


def opencode(home, modelUrl, server):
    if isinstance(server, str):
        entry = {"type": "remote", "url": server}
    else:
        entry = {"type": "local", "command": server}
    modalities = {"input": ["text", "image"], "output": ["text"]}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"apiKey": KEY, "baseURL": f"{modelUrl}/v1"},
        "models": {"scripted": {"modalities": modalities, "tool_call": True}},
    }
    settings = {
        "autoupdate": False,
        "enabled_providers": ["local"],
        "mcp": {"ours": entry | {"timeout": PATIENCE * 1000}},
        "model": "local/scripted",
        "provider": {"local": provider},
        "share": "disabled",
    }
    write(home / ".config/opencode/opencode.json", json.dumps(settings))
    return ["run", PROMPT], {
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_PURE": "1",
        # It installs packages as it starts, and would wait for a registry.
        "npm_config_offline": "true",
    }


# By the name of each host's program.
HOSTS = {
    "claude": (claude, model.Messages()),
    "codex": (codex, model.Responses()),
    "gemini": (gemini, model.GenerateContent()),
    "opencode": (opencode, model.ChatCompletions()),
}
