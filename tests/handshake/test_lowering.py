"""Every revision gets what it knows. The wire checks each message against its schema."""

from twisted_mcp import Audio, Call, Image, Link

from ..server.case import FeatureCase, accept
from ..support.schemas import REVISIONS

MEDIA = [Image(b"i", "image/png"), Audio(b"a", "audio/wav"), Link("a://b", "B")]
ICONS = [{"src": "https://example.com/icon.png"}]


class Lowering(FeatureCase):
    def eachRevision(self, function):
        """What `function` gives on a wire of each revision, newest first."""
        results = []
        for self.revision in REVISIONS:
            results.append(function(self.connect()))
        return results

    def test_content_that_a_revision_lacks_becomes_content_that_it_has(self):
        self.tools.tool(lambda: MEDIA, name="t")
        self.tools.prompt(lambda: MEDIA, name="p")

        def kinds(wire):
            blocks = wire.call("t")["content"]
            messages = wire.result("prompts/get", name="p")["messages"]
            self.assertEqual([message["content"] for message in messages], blocks)
            return [block["type"] for block in blocks]

        self.assertEqual(
            self.eachRevision(kinds),
            [["image", "audio", "resource_link"]] * 3
            + [["image", "audio", "text"], ["image", "resource", "text"]],
        )

    def test_definitions_lose_the_members_that_a_revision_lacks(self):
        self.tools.tool(lambda: "", name="t", title="T", icons=ICONS)
        self.tools.prompt(lambda: "", name="p", title="T", icons=ICONS)
        self.tools.resource("a://b", title="T", icons=ICONS)(lambda: "")
        self.tools.resource("a://{c}", title="T", icons=ICONS)(lambda c: "")
        for path in ("tools", "prompts", "resources", "resources/templates"):

            def members(wire, path=path):
                result = wire.result(f"{path}/list")
                [definition] = result[path.replace("s/t", "T")]
                return (definition.keys() | result.keys()) & {"title", "icons", "ttlMs"}

            self.assertEqual(
                self.eachRevision(members),
                [{"title", "icons", "ttlMs"}, {"title", "icons"}, {"title"}, set(), set()],
            )

    def test_titled_choices_become_enum_names_and_older_clients_are_not_asked(self):
        field = {"type": "string", "oneOf": [{"const": "r", "title": "Red"}]}

        @self.tools.tool
        def t(call: Call):
            return call.ask("?", {"type": "object", "properties": {"c": field}})

        def asked(wire):
            self.converse(wire, lambda question: accept(c="r"), name="t")
            return [params["requestedSchema"]["properties"]["c"] for [params] in self.rounds]

        lowered = {"type": "string", "enum": ["r"], "enumNames": ["Red"]}
        self.assertEqual(self.eachRevision(asked), [[field], [field], [lowered], [], []])

    def test_audio_is_left_out_of_sampling_where_it_has_no_form(self):
        @self.tools.tool
        def t(call: Call):
            return call.sample(Audio(b"a", "audio/wav"))

        def kind(wire):
            answer = {"role": "assistant", "content": {"type": "text", "text": ""}, "model": "m"}
            self.converse(wire, lambda question: answer, name="t")
            return self.rounds[0][0]["messages"][0]["content"]["type"]

        self.assertEqual(self.eachRevision(kind), ["audio"] * 4 + ["text"])

    def test_reading_and_updates_work_in_every_revision(self):
        self.tools.resource("a://b")(lambda: {"n": 1})

        def observed(wire):
            self.watch(wire, "a://b")
            wire.server.notifyResourceUpdated("a://b")
            [notice] = wire.read()
            [found] = wire.result("resources/read", uri=notice["params"]["uri"])["contents"]
            return found["text"], wire.error("resources/read", uri="a://c")["code"]

        self.assertEqual(
            self.eachRevision(observed), [('{"n":1}', -32602)] + [('{"n":1}', -32002)] * 4
        )
