"""Prompts, and the completion of their arguments."""

from enum import Enum
from itertools import count
from typing import Literal

from twisted_mcp import Audio, Embedded, Image, Link, Message, ToolError

from ..server.case import HANDSHAKE, INTERNAL_ERROR, INVALID_PARAMS, FeatureCase


class Tone(Enum):
    FORMAL = "formal"
    FRIENDLY = "friendly"
    DRY = "dry"


class Prompts(FeatureCase):
    def setUp(self):
        super().setUp()

        @self.tools.prompt(title="Letter")
        def letter(to: str, lines: int = 3, tone: Tone = Tone.DRY) -> str:
            """Write a letter.

            @param to: Who gets it.
            """
            return repr((to, lines, tone.name))

    def get(self, name, **arguments):
        return self.connect().result("prompts/get", name=name, arguments=arguments)["messages"]

    def test_arguments_are_listed_with_their_descriptions(self):
        [listed] = self.connect().result("prompts/list")["prompts"]
        self.assertEqual((listed["title"], listed["description"]), ("Letter", "Write a letter."))
        self.assertEqual(
            listed["arguments"],
            [
                {"name": "to", "description": "Who gets it.", "required": True},
                {"name": "lines", "required": False},
                {"name": "tone", "required": False},
            ],
        )

    def test_text_arguments_are_converted(self):
        self.assertEqual(
            self.get("letter", to="5", lines="5", tone="formal"),
            [{"role": "user", "content": {"type": "text", "text": "('5', 5, 'FORMAL')"}}],
        )

    def test_a_blank_optional_argument_means_its_default(self):
        [message] = self.get("letter", to="", lines="", tone="")
        self.assertEqual(message["content"]["text"], "('', 3, 'DRY')")

    def test_bad_arguments_are_all_named(self):
        error = self.connect().error("prompts/get", name="letter", arguments={"lines": "many"})
        self.assertEqual(error["code"], INVALID_PARAMS)
        self.assertRegex(error["message"], '"lines".*"to"')

    def test_an_unknown_prompt_is_refused(self):
        self.assertEqual(self.connect().error("prompts/get", name="no")["code"], INVALID_PARAMS)

    def test_messages_take_either_role_and_every_kind_of_content(self):
        @self.tools.prompt
        async def rich():
            media = [Image(b"i", "image/png"), Audio(b"a", "audio/wav")]
            return [*media, Embedded("a://b", "c"), Link("a://b"), Message("ok", "assistant")]

        self.assertEqual(
            [(each["role"], each["content"]["type"]) for each in self.get("rich")],
            [("user", kind) for kind in ("image", "audio", "resource", "resource_link")]
            + [("assistant", "text")],
        )

    def test_a_value_that_is_no_message_is_an_error(self):
        self.tools.prompt(lambda: {"role": "user"}, name="bad")
        self.assertEqual(self.connect().error("prompts/get", name="bad")["code"], INTERNAL_ERROR)
        self.assertEqual(len(self.flushLoggedErrors()), 1)


class PromptsAfterHandshake(Prompts):
    revision = HANDSHAKE


class Completion(FeatureCase):
    def params(self, name, value, **context):
        return {
            "ref": {"type": "ref/prompt", "name": "p"},
            "argument": {"name": name, "value": value},
            "context": {"arguments": context},
        }

    def complete(self, name, value, **context):
        params = self.params(name, value, **context)
        return self.connect().result("completion/complete", **params)["completion"]

    def completeWith(self, function):
        self.tools.prompt(lambda country, city: "", name="p", complete={"city": function})

    def test_enums_and_literals_complete_by_themselves(self):
        @self.tools.prompt
        def p(tone: Tone, text: str, size: Literal[10, 20] | None = None): ...

        self.assertEqual(self.complete("tone", "F")["values"], ["formal", "friendly"])
        self.assertEqual(self.complete("size", "")["values"], ["10", "20"])
        self.assertEqual(self.complete("text", "")["values"], [])
        self.assertEqual(self.complete("unknown", "")["values"], [])

    def test_template_variables_complete_too(self):
        @self.tools.resource("t://{tone}")
        def t(tone: Tone): ...

        params = self.params("tone", "d") | {"ref": {"type": "ref/resource", "uri": "t://{tone}"}}
        result = self.connect().result("completion/complete", **params)
        self.assertEqual(result["completion"]["values"], ["dry"])

    def test_a_function_gets_the_text_and_the_other_arguments(self):
        async def cities(typed, country):
            return [f"{country}:{typed}"]

        self.completeWith(cities)
        self.assertEqual(self.complete("city", "O", country="no")["values"], ["no:O"])
        self.assertEqual(self.complete("city", "O")["values"], [":O"])

    def test_a_long_list_is_cut_and_counted(self):
        self.completeWith(lambda typed: list(range(250)))
        found = self.complete("city", "")
        self.assertEqual((len(found["values"]), found["total"], found["hasMore"]), (100, 250, True))

    def test_an_endless_iterator_is_read_only_as_far_as_needed(self):
        self.completeWith(lambda typed: count())
        self.assertTrue(self.complete("city", "")["hasMore"])

    def test_a_failing_function_gives_an_error(self):
        def failing(typed):
            raise ToolError("no index")

        self.completeWith(failing)
        error = self.connect().error("completion/complete", **self.params("city", ""))
        self.assertEqual(error["message"], "no index")

    def test_an_unknown_reference_is_refused(self):
        error = self.connect().error("completion/complete", **self.params("city", ""))
        self.assertEqual(error["code"], INVALID_PARAMS)


class CompletionAfterHandshake(Completion):
    revision = HANDSHAKE
