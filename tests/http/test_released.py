"""What the release f96fa03 signed is still taken. These values must never be made again."""

from twisted_mcp import Call, Caller, Toolset

from .memory import NOVEMBER, HTTPCase, onBothFronts

# Both were signed at time 0, with the secret "released", for the caller "ada".
SESSION_ID = (
    "WzI1OTIwMDAsWyJmNjkxNjE3Y2JiYzNmNWMzZmNiNTNjYTkiLCIyMDI1LTExLTI1Iix7ImVsaWNpdGF0aW9uIjp7ImZvcm"
    "0iOnt9fX0seyJuYW1lIjoidGVzdHMiLCJ2ZXJzaW9uIjoiMSJ9XV0.xcoZK2aOSM8auCBjlUqkbbzgmUoc4ZHOKAg96vtR"
    "-iM"
)
REQUEST_STATE = (
    "WzM2MDAsWzIseyJhZjg0M2I0NWI4N2NiZjY0YmUxMCI6eyJhY3Rpb24iOiJhY2NlcHQiLCJjb250ZW50Ijp7InZhbHVlIj"
    "oiTWF5In19fV1d.RoKbHEe3g9Rdpy9cMDw3UabdRB-HqXesIpgp4I1PhC4"
)
OPEN_QUESTION = "b734ea72bba0f45a9955"

travel = Toolset()


@travel.tool
async def trip(city: str, call: Call) -> str:
    when = await call.ask("When?", str)
    return f"{city}, {when}, {await call.ask('Seats?', int)}"


@onBothFronts
class Released(HTTPCase):
    def begin(self):
        return self.serve(travel, secrets=["released"], authenticate=lambda request: Caller("ada"))

    def test_a_session_id_still_gives_its_revision_and_capabilities(self):
        client = self.begin()
        client.revision = NOVEMBER
        client.headers["Mcp-Session-Id"] = SESSION_ID
        self.assertEqual(client.call("confirm").notices, ["elicitation/create"])

    def test_sealed_state_still_gives_its_answers(self):
        client = self.begin()
        client.capabilities = {"elicitation": {"form": {}}}
        params = {
            "name": "trip",
            "arguments": {"city": "Tromsø"},
            "requestState": REQUEST_STATE,
            "inputResponses": {OPEN_QUESTION: {"action": "accept", "content": {"value": 2}}},
        }
        self.assertEqual(client.request("tools/call", params).text, "Tromsø, May, 2")
