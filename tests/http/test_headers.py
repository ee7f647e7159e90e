"""The `Mcp-*` headers, which must say what the body says."""

from base64 import b64encode

from .memory import NOVEMBER, HTTPCase, onBothFronts


def wrapped(text):
    return f"=?base64?{b64encode(text.encode()).decode()}?="


@onBothFronts
class Mirrors(HTTPCase):
    def assertMismatch(self, response, header):
        self.assertRefused(response, 400, header)
        self.assertEqual(response.error["code"], -32020)
        self.assertIn("id", response.messages[0])

    def test_a_standard_header_that_is_missing_or_differs_is_named(self):
        client = self.serve()
        for header in ("MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"):
            for value in (None, NOVEMBER, "ADD", "\xe9"):
                self.assertMismatch(client.add({header: value}), header)

    def test_a_repeated_header_is_refused(self):
        self.assertMismatch(self.serve().add({"mcp-name": "fill"}), "Mcp-Name")

    def test_a_name_may_come_in_base64(self):
        uri = "note://é"
        response = self.serve().request("resources/read", {"uri": uri}, {"Mcp-Name": wrapped(uri)})
        self.assertEqual(response.result["contents"][0]["text"], "é")

    def test_an_argument_that_agrees_with_its_header_is_served(self):
        client = self.serve()
        for region, sent in (("eu", "eu"), ("", ""), (" 世界\n", wrapped(" 世界\n"))):
            response = client.call("route", {"region": region}, {"mcp-param-region": sent})
            self.assertEqual(response.text, f"{region}/0")

    def test_an_argument_that_differs_from_its_header_is_refused(self):
        client = self.serve()
        for sent in (None, "us", "EU", "=?base64?!?=", "=?base64?/w==?=", "=?base64?=", "\xff"):
            response = client.call("route", {"region": "eu"}, {"Mcp-Param-Region": sent})
            self.assertMismatch(response, "Mcp-Param-Region")

    def test_a_header_without_its_argument_is_refused(self):
        response = self.serve().call("route", {}, {"Mcp-Param-Region": "eu"})
        self.assertMismatch(response, "Mcp-Param-Region")

    def test_integers_are_compared_as_numbers(self):
        client = self.serve()
        for shard, sent, status in ((40, "40.0", 200), (40.0, "40", 200), (4, "40", 400)):
            response = client.call("route", {"shard": shard}, {"Mcp-Param-Shard": sent})
            self.assertEqual(response.status, status)

    def test_an_argument_that_no_header_can_spell_never_reaches_the_tool(self):
        client = self.serve()
        self.assertTrue(client.call("route", {"region": []}).result["isError"])
        response = client.call("route", {"region": []}, {"Mcp-Param-Region": "[]"})
        self.assertMismatch(response, "Mcp-Param-Region")

    def test_an_unknown_header_is_ignored(self):
        self.assertEqual(self.serve().add({"Mcp-Param-Other": "\xff"}).text, "3")

    def test_a_stateless_request_ignores_a_session_id(self):
        self.assertEqual(self.serve().add({"Mcp-Session-Id": "stale"}).text, "3")

    def test_the_handshake_era_needs_none_of_them(self):
        client = self.serve().initialize()
        response = client.call("route", {"region": "eu"}, {"MCP-Protocol-Version": None})
        self.assertEqual(response.text, "eu/0")
