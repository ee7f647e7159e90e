"""What the text after `--toolset` names. It imports no server, so `twisted-mcp` can use it."""


def splitName(specification: str) -> tuple[str, str]:
    """The module or file, and the name in it, which may be empty."""
    source, colon, name = specification.rpartition(":")
    if colon and all(part.isidentifier() for part in name.strip().split(".")) and not isFile(name):
        return source.strip(), name.strip()
    return specification, ""


def isFile(source: str) -> bool:
    return source.lower().endswith(".py") or "/" in source
