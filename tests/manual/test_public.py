"""The public names, signatures and flags. `python -m tests.manual.test_public` prints them."""

import inspect
import re
import subprocess
from importlib import import_module
from pathlib import Path

import attrs
from zope.interface.interface import InterfaceClass

from twisted_mcp._client.settings import Options as ClientOptions
from twisted_mcp._toolset.entry import PromptOptions, ResourceOptions
from twisted_mcp._toolset.tools import ToolOptions
from twisted_mcp._twistd.options import Options
from twisted_mcp._twistd.serve import ServeOptions

from ..support.programs import BIN, ROOT

MODULES = (
    "",
    ".interfaces",
    ".web",
    ".auth",
    ".client",
    ".testing",
    ".skills",
    ".apps",
    ".gateway",
    ".openapi",
    ".shaping",
    ".serve",
)
KEYWORDS = {
    "Toolset.tool": ToolOptions,
    "Toolset.prompt": PromptOptions,
    "Toolset.resource": ResourceOptions,
    "client.connect and client.spawn": ClientOptions,
}
# Only the library makes these, so their constructors are private.
HANDED_OUT = (
    *("Call", "Connection", "Content", "Request"),
    *("Client", "Reply", "Subscription", "MemoryClient", "UpstreamFile"),
    # A protocol, which has no constructor.
    "TokenStore",
)
# These have no signature of their own. The members of `ToolOptions` are under `KEYWORDS`.
NAMES_ONLY = ("JSON", "Proceed", "ToolOptions", "__version__")
# Lines of an earlier release that still hold, though the argument has gained a default.
NO_LONGER_REQUIRED = ("auth.JWT(jwks) by name",)
COMMANDS = ("list", "call", "read", "prompt", "check", "config", "bridge", "login", "logout")
COMMANDS += ("bundle",)


def parametersOf(name, function):
    """A line for each, so that adding an optional one adds a line and changes none."""
    yield name
    parameters = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    for position, each in enumerate(parameters):
        place = {each.KEYWORD_ONLY: "by name", each.VAR_KEYWORD: "**", each.VAR_POSITIONAL: "*"}
        default = "" if each.default is each.empty else f" = {each.default!r}"
        default = re.sub(r"= (NOTHING|<.*|frozenset\(\))$", "= ...", default)
        yield f"{name}({each.name}{default}) {place.get(each.kind, f'at {position}')}"


def membersOf(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("twisted_mcp")]
    if kind.__name__ not in HANDED_OUT and any("__init__" in vars(base) for base in ours):
        yield from parametersOf(name, kind.__init__)
    else:
        yield name
    fields = {field.name for field in attrs.fields(kind)} if attrs.has(kind) else set()
    for member in sorted({member for base in ours for member in vars(base)} | fields):
        if not member.startswith("_"):
            value = getattr(kind, member, None)
            if inspect.isfunction(value):
                yield from parametersOf(f"{name}.{member}", value)
            else:
                yield f"{name}.{member}"


def surface():
    for suffix in MODULES:
        module = import_module("twisted_mcp" + suffix)
        for member in module.__all__:
            name, value = f"{suffix}.{member}".lstrip("."), getattr(module, member)
            if name in NAMES_ONLY:
                yield name
            elif isinstance(value, InterfaceClass):
                for method in sorted(value):
                    yield f"{name}.{method}{value[method].getSignatureString()}"
            else:
                yield from (membersOf if isinstance(value, type) else parametersOf)(name, value)
    yield from NO_LONGER_REQUIRED
    for name, options in KEYWORDS.items():
        yield from (f"{name}({key} = ...) by name" for key in sorted(options.__optional_keys__))
    yield from (f"twistd mcp --{flag.rstrip('=')}" for flag in sorted(Options().longOpt))
    own = set(ServeOptions().longOpt) - set(Options().longOpt)
    yield from (f"twisted-mcp serve --{flag.rstrip('=')}" for flag in sorted(own))
    for command in COMMANDS:
        usage = subprocess.check_output([BIN / "twisted-mcp", command, "--help"], text=True)
        for flag in sorted(set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", usage, re.M))):
            yield f"twisted-mcp {command} {flag}"


def test_the_public_surface_is_the_pinned_one():
    assert list(surface()) == Path(__file__).with_name("public.txt").read_text().splitlines()


def test_every_other_module_is_private():
    names = {path.stem for path in (ROOT / "twisted_mcp").glob("[a-z]*")}
    assert names == {*(name[1:] for name in MODULES[1:]), "examples", "py"}


if __name__ == "__main__":
    print(*surface(), sep="\n")
