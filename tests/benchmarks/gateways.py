"""`tools/call` over HTTP, through a gateway to our server on stdio."""

from .contenders import MCP_PROXY, OURS, started
from .figures import Figure, Target
from .posts import NODE_WARM_SECONDS, loadOn

CONTENDERS = (OURS, MCP_PROXY)
ROUNDS = 5
FIGURES = {
    "relayed": Figure("through a gateway, calls a second", [Target(8, MCP_PROXY)], True),
    "relayedLater": Figure(f"the same after {NODE_WARM_SECONDS} s more of load", [], True),
}


def measure(name, quick):
    with started(name, overHTTP=True, asGateway=True) as (_, port):
        load = loadOn(port)
        if quick:
            return dict.fromkeys(FIGURES, load(1))
        _, first, _, later = map(load, [1, 3, NODE_WARM_SECONDS, 3])
        return {"relayed": first, "relayedLater": later}
