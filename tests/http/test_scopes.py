"""How a host comes by the scopes that it needs, and what a token's scopes amount to."""

import json
import re

from twisted_mcp import Caller
from twisted_mcp.auth import Bearer

from .memory import onBothFronts
from .test_auth import WELL_KNOWN, AuthCase, Verifier


def holding(*scopes):
    return {"Authorization": f"Bearer ann {' '.join(scopes)}"}


def asked(response):
    return re.search('scope="(.*?)"', response.headers["www-authenticate"])[1].split()


@onBothFronts
class Obtaining(AuthCase):
    def protect(self, bearer=None, **settings):
        return super().protect(lambda token: Caller("ann", token[3:]), bearer, **settings)

    def supported(self, client):
        return json.loads(client.send("GET", path="/mcp" + WELL_KNOWN).body)["scopes_supported"]

    def test_the_metadata_follows_the_scopes_in_use(self):
        client = self.protect()
        self.assertEqual(self.supported(client), ["admin", "use"])
        self.tools.tool(lambda: "", name="later", scopes=["write", "offline_access"])
        self.assertEqual(self.supported(client), ["admin", "use", "write"])
        self.assertEqual(asked(client.add()), ["use"])

    def test_a_host_that_knows_only_the_protocol_steps_up_to_a_tool(self):
        first = asked(self.protect(stepUp=True).add())
        for client in self.eras(headers=holding(*first)):
            self.assertIn(
                "purge", [it["name"] for it in client.request("tools/list").result["tools"]]
            )
            refused = client.call("purge")
            self.assertEqual((refused.status, asked(refused)), (403, ["admin", "use"]))
            self.assertEqual(client.call("purge", headers=holding(*asked(refused))).text, "purged")

    def test_stepping_up_shows_declarations_and_no_data(self):
        self.protect(stepUp=True)

        @self.tools.resource("file://{name}", scopes=["admin"], listing=lambda: ["file://pay"])
        def file(name: str) -> str:
            return name

        streams = [client.listen("vault://key") for client in self.eras(headers=holding("use"))]
        self.tools.tool(lambda: "", name="later", scopes=["admin"])
        self.server.notifyResourceUpdated("vault://key")
        for stream in streams:
            heard = [each for each in stream.notices if "acknowledged" not in each]
            self.assertEqual(heard, ["notifications/tools/list_changed"])
        listed = repr(self.client(headers=holding("use")).request("resources/list").result)
        self.assertEqual(("vault://key" in listed, "file://pay" in listed), (True, False))

    def test_a_step_up_keeps_the_scopes_of_ours_that_the_caller_has(self):
        client = self.protect()
        self.tools.tool(lambda: "", name="save", scopes=["write"])
        refused = client.call("purge", headers=holding("use", "write", "calendar"))
        self.assertEqual(asked(refused), ["admin", "use", "write"])

    def test_a_scope_implies_others_in_turn_and_never_the_reverse(self):
        implies = {"owner": ["admin"], "admin": "use", "use": ["look"], "look": ["use"]}
        client = self.protect({"scopeImplies": implies})
        self.assertEqual(client.call("purge", headers=holding("owner")).text, "purged")
        self.assertIn("purge", repr(client.request("tools/list", {}, holding("owner")).result))
        self.assertEqual(client.add(holding("look")).text, "3")
        self.assertEqual(client.call("purge", headers=holding("look")).status, 403)

    def test_a_prefix_is_asked_for_and_a_token_may_have_it_or_not(self):
        client = self.protect({"scopePrefix": "api://shop/", "scopes": "api://shop/use openid"})
        self.assertEqual(asked(client.add()), ["api://shop/use", "openid"])
        self.assertEqual(self.supported(client), ["api://shop/admin", "api://shop/use", "openid"])
        refused = client.call("purge", headers=holding("use", "openid", "api://other/admin"))
        self.assertEqual(asked(refused), ["api://shop/admin", "api://shop/use", "openid"])
        for scopes in (asked(refused), ["admin", "use", "openid"]):
            self.assertEqual(client.call("purge", headers=holding(*scopes)).text, "purged")

    def test_the_operator_sees_which_scopes_came_but_not_without_end(self):
        client = self.protect()
        for _ in range(20):
            self.assertEqual(client.add(holding("other")).status, 403)
        line = 'expected the scopes "use", and "ann" has "other"'
        self.assertEqual(self.logText().count(line), 5)

    def test_mistakes_fail_before_any_request(self):
        self.assertRaises(TypeError, Bearer, Verifier(), scopeImplies=["admin=use"])
        self.assertRaises(ValueError, Bearer, Verifier(), scopePrefix="api://shop/ ")
