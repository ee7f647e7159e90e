"""Skills as people save them, and what each must come to."""

DESCRIPTION = "Tie a knot."
BODY = "\n# Knots\n\nOver, then under.\n"
PLAIN = f"---\nname: knots\ndescription: {DESCRIPTION}\n---\n{BODY}"


def having(lines, description=DESCRIPTION):
    return f"---\nname: knots\ndescription: {description}\n{lines}---\n{BODY}"


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


# Each is served as `PLAIN`, byte for byte.
RESAVED = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": "\ufeff" + PLAIN,
    "bom-crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "blank-lines-first": "\n \n" + PLAIN,
    "spaces-after-fences": PLAIN.replace("---\n", "--- \t\n"),
}

# Each with its fields, besides the usual name and description.
WRITTEN = {
    "colon": (having("", "Use when: asked"), {"description": "Use when: asked"}),
    "colon-last": (having("", "Use for:"), {"description": "Use for:"}),
    "colon-wrapped": (having("  Triggers: a, b\n", "Tie."), {"description": "Tie. Triggers: a, b"}),
    "backtick": (having("", "`rope` work"), {"description": "`rope` work"}),
    "bold": (having("", "**Always** tie"), {"description": "**Always** tie"}),
    "quote-first": (having("", '"Tie" it'), {"description": '"Tie" it'}),
    "apostrophe": (having("", "'Tis Ann's"), {"description": "'Tis Ann's"}),
    "apostrophe-doubled": (having("", "'Ann''s'"), {"description": "Ann's"}),
    "braces": (having("", "{{rope}} work"), {"description": "{{rope}} work"}),
    "dash": (having("", "- Tie it"), {"description": "- Tie it"}),
    "quotation": (having("", "> Tie it"), {"description": "> Tie it"}),
    "folded-comment": (having("  Tie.\n", "> # why"), {"description": "Tie.\n"}),
    "pasted-separator": (having("", "a\u2028b"), {"description": "a\u2028b"}),
    "hints-nested": (having("hint: [a [b]] [c]\n"), {"hint": "[a [b]] [c]"}),
    "list-with-bracket": (having('globs: ["a]b", c]\n'), {"globs": ["a]b", "c"]}),
    "list-of-lists": (having("pairs: [[a], [b]]\n"), {"pairs": [["a"], ["b"]]}),
    "hash": (having("", "For issue #12 only"), {"description": "For issue #12 only"}),
    "hash-first": (having("", "#1 for rope"), {"description": "#1 for rope"}),
    "hash-below": (having("  For issue #12\n", ""), {"description": "For issue #12"}),
    "hashes": (having("  # to do\n", "Write ## titles"), {"description": "Write ## titles"}),
    "below": (having("  Tie\n  it.\n", ""), {"description": "Tie it."}),
    "colon-below": (having("  Use when: a\n  or b\n", ""), {"description": "Use when: a or b"}),
    "paragraphs": (having("\n  Or b.\n", "Use when: a"), {"description": "Use when: a\nOr b."}),
    "comment": (having("# a: b\n", "Tie. # to do: more"), {"description": "Tie."}),
    "folded": (having("  Use when: a\n  or b\n", ">-"), {"description": "Use when: a or b"}),
    "literal": (having("  a\n  b\n", "|"), {"description": "a\nb\n"}),
    "indicator": (having("   a\n", "|2"), {"description": " a\n"}),
    "quoted-wrapped": (having('  b"\n', '"a'), {"description": "a b"}),
    "accents": (having("", "Nœud: 結び 🪢"), {"description": "Nœud: 結び 🪢"}),
    "escapes": (having("", r'"\ud83e\udea2"'), {"description": "🪢"}),
    "separator": (having("", "a: \u2028b"), {"description": "a: \u2028b"}),
    "tabs": (having("license:\tMIT\t\n"), {"license": "MIT"}),
    "no-break-space": (having("license:\xa0MIT\n"), {"license": "MIT"}),
    "spaces": (having("license:   MIT  \n"), {"license": "MIT"}),
    "hints": (having("argument-hint: [rope] [use]\n"), {"argument-hint": "[rope] [use]"}),
    "tools": (having("allowed-tools: Bash(git:*) Read\n"), {"allowed-tools": "Bash(git:*) Read"}),
    "list": (having("tags:\n- a\n- 2\nmore: [b, c]\n"), {"tags": ["a", 2], "more": ["b", "c"]}),
    "list-wrapped": (having("tags: [\n  a,\n  b,\n]\n"), {"tags": ["a", "b"]}),
    "types": (having("a: true\nb: 1.5\nc:\n"), {"a": True, "b": 1.5, "c": None}),
    "date": (having("updated: 2026-01-05\n"), {"updated": "2026-01-05"}),
    "norway": (having("country: no\non: 010\n"), {"country": "no", "on": "010"}),
    "version": (having("metadata:\n  version: 1.10\n"), {"metadata": {"version": "1.10"}}),
    "null-metadata": (having("metadata: null\n"), {"metadata": {}}),
    "nested-metadata": (
        having("metadata:\n  tags: [a, é]\n  needs:\n    jq: [1.10, 2, true]\n"),
        {"metadata": {"tags": '["a", "é"]', "needs": '{"jq": ["1.10", 2, true]}'}},
    ),
    "json-metadata": (
        having('metadata:\n  {\n    "host": {"bins": ["jq"],},\n  }\n'),
        {"metadata": {"host": '{"bins": ["jq"]}'}},
    ),
    "listed-compatibility": (having("compatibility: [a, b]\n"), {"compatibility": '["a", "b"]'}),
    "no-metadata": (having("metadata:\n"), {"metadata": {}}),
    "no-body": (PLAIN.removesuffix("\n" + BODY), {}),
    "rule-in-body": (PLAIN + "\n---\nname: other\n---\n", {}),
}

# Each with the line to blame, and a part of the reason.
BROKEN = {
    "empty": ("", 1, "must open with ---"),
    "no-frontmatter": (BODY, 1, "must open with ---"),
    "unclosed": ("\n---\nname: knots\n", 2, "no closing"),
    "no-fields": ("---\n- a\n---\n", 1, "must have fields"),
    "no-name": (PLAIN.replace("name", "Name"), 1, 'needs "name", in lower case'),
    "no-description": ("---\nname: knots\n---\n", 1, 'needs "description"'),
    "blank-description": (having("", ""), 3, "not none"),
    "long-description": (having("", "x" * 1025), 3, "1 to 1024 characters, not 1025"),
    "list-description": (having("", "[TODO]"), 3, "must be text"),
    "fields-description": (having("  en: Tie.\n", ""), 4, "must be text"),
    "after-repair-below": (having("  Use: it\n\n  more\ntags: [a\n", ""), 7, "not YAML"),
    "bad-name": (PLAIN.replace("knots", "My Knots"), 2, "a-z, 0-9"),
    "twice": (having("name: other\n"), 4, "given twice"),
    "open-quote": (having("license: MIT\n", '"Tie'), 3, "not YAML"),
    "open-list": (having("tags: [a, b\nlicense: MIT\n"), 4, "not YAML"),
    "no-colon": (having("license MIT\nmore: x\n"), 4, "not YAML"),
    "indented": (having("  license: MIT\n"), 4, "not YAML"),
    "tab-indent": (having("metadata:\n\tversion: x\n"), 5, "not YAML"),
    "after-repair": (having("  more\ntags: [a\n", "Use: it"), 5, "not YAML"),
    "crlf": (having("tags: [a\n").replace("\n", "\r\n"), 4, "not YAML"),
    "control": (having("license: \x01\n"), 4, "not YAML"),
    "escape": (having('license: "\\U00110000"\n'), 4, "no character"),
    "huge-escape": (having('license: "\\UFFFFFFFF"\n'), 4, "no character"),
    "anchor": (having("a: &x [1]\n"), 4, "anchors"),
    "deep": (having("a: " + "[" * 5000 + "]" * 5000 + "\n"), 4, "nested"),
    "huge": (having("a: " + "x" * 2**15 + "\n"), 1, "over 32768"),
    "listed-metadata": (having("metadata: [a]\n"), 4, "must have fields"),
    "latin-1": (having("", "Nouée").encode("latin-1"), 3, "not UTF-8"),
    "utf-16": (PLAIN.encode("utf-16"), 1, "not UTF-8"),
}
