"""The keys that we read, in hosts' spellings. Those are given `folded`."""

ALLOWING = ("allow", "allowed", "include", "included", "enable", "enabled")
EXCLUDING = (
    *("exclude", "excluded", "disable", "disabled", "disallow", "disallowed"),
    *("deny", "denied", "block", "blocked"),
)
_KINDS = ("tools", "prompts", "resources")

# For each spelling of a key in an entry, ours.
ENTRY_KEYS = {
    **{key: key for key in ("command", "args", "env", "cwd", "url", "headers", "prefix")},
    **{key: key for key in ("scopes", "revision", "shared", "roots")},
    **{key: key for key in ("overrides", "pinned")},
    "readonly": "readOnly",
    **{verb + kind: kind for verb in ("", *ALLOWING) for kind in _KINDS},
    **{verb + kind: f"exclude{kind.title()}" for verb in EXCLUDING for kind in _KINDS},
    **dict.fromkeys(("timeout", "timeoutms", "tooltimeoutsec"), "timeout"),
    **dict.fromkeys(("starttimeout", "startuptimeoutsec", "startuptimeoutms"), "startTimeout"),
    # The kind of transport is found by trying, but this may also say that it is off.
    **dict.fromkeys(("type", "transport", "transporttype"), "type"),
    **dict.fromkeys(("enabled", "isactive"), "enabled"),
    **dict.fromkeys(("serverurl", "httpurl", "baseurl"), "url"),
    "disabled": "disabled",
    "login": "login",
    "openapi": "openapi",
    "allowunencrypted": "allowUnencrypted",
    "environment": "env",
    "httpheaders": "headers",
    "envfile": "envFile",
    "envvars": "envVars",
    "envhttpheaders": "envHeaders",
    "bearertokenenvvar": "tokenVariable",
    "toolfilter": "toolFilter",
}
