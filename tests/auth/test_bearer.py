"""The settings of a `Bearer`."""

import pytest

from twisted_mcp.auth import JWT, Bearer

from .issuer import AUDIENCE, ISSUER


@pytest.mark.parametrize("resource", ["example.com/mcp", "https://example.com/mcp#shop"])
def test_a_resource_that_no_client_could_ask_for_is_refused(resource):
    with pytest.raises(ValueError, match="resource must be a URL"):
        Bearer(JWT(issuer=ISSUER, audience=AUDIENCE), resource=resource)
