"""`tools/call` over HTTP, through a gateway to our server on stdio."""

from .contenders import MCP_PROXY, OURS
from .figures import Figure, Target
from .posts import rateOf

CONTENDERS = (OURS, MCP_PROXY)
ROUNDS = 5
FIGURES = {
    "relayed": Figure("through a gateway, calls a second", [Target(8, MCP_PROXY)], True),
}


def measure(name, quick):
    return {"relayed": rateOf(name, quick, asGateway=True)}
