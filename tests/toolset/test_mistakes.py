"""Things that authors and clients do by accident, or to do harm."""

import enum
import sys

from twisted_mcp import (
    Image,
    ListenService,
    Message,
    RateLimit,
    Server,
    StdioService,
    Toolset,
    runStdio,
)
from twisted_mcp.web import MCPResource

from ..server.case import FeatureCase
from ..support.wire import textOf


class Mistakes(FeatureCase):
    def test_a_tool_that_closes_the_server_is_answered_first(self):
        @self.tools.tool
        def leave() -> str:
            wire.server.close()
            return "bye"

        wire = self.connect()
        self.assertEqual(textOf(wire.call("leave")), "bye")
        self.assertTrue(wire.transport.disconnected)

    def test_a_completer_may_give_enum_members_one_string_or_nothing(self):
        colours = enum.Enum("Colour", {"RED": "red"})
        answers = [None, "blue", [colours.RED, 7]]
        self.tools.prompt(
            lambda hue: "", name="paint", complete={"hue": lambda typed: answers.pop()}
        )
        wire = self.connect()
        params = {
            "ref": {"type": "ref/prompt", "name": "paint"},
            "argument": {"name": "hue", "value": ""},
        }
        for expected in (["red", "7"], ["blue"], []):
            result = wire.result("completion/complete", **params)
            self.assertEqual(result["completion"]["values"], expected)

    def test_habits_from_elsewhere_are_told_the_remedy(self):
        for mistake, remedy in [
            (lambda: self.tools.mount("billing", Toolset()), "the toolset comes first"),
            (lambda: Server("shop"), "not 'shop'; the toolset comes first"),
            (lambda: Server([], maxThreads="5"), "maxThreads must be a number"),
            (lambda: Server([], middleware=[RateLimit]), r"as in \[RateLimit\(10\)\]"),
            (lambda: Server([], middleware=RateLimit(10)), "must be a list"),
            (lambda: Toolset(ttl="5"), "ttl must be"),
            (lambda: self.tools.tool(lambda: None, name="t", timeout="5"), "number of seconds"),
            (lambda: Message("user", "hi"), "the content comes first$"),
            (lambda: Image("a.png", "image/png"), "^Image's data must be bytes"),
        ]:
            self.assertRaisesRegex((TypeError, ValueError), remedy, mistake)

    def test_an_option_of_the_wrong_type_fails_at_registration(self):
        for name, value in {
            "readOnly": "yes",
            "title": 5,
            "icons": ["a.png"],
            "meta": "x",
            "name": 5,
        }.items():
            with self.assertRaises(TypeError) as caught:
                self.tools.tool(lambda: None, **{"name": "tool", name: value})
            self.assertIn(f'option "{name}"', str(caught.exception))

    def test_a_bare_class_is_refused_as_the_errors_to_expose(self):
        self.assertRaises(TypeError, Server, self.tools, exposeErrors=KeyError)

    def test_numbers_that_share_a_hash_are_refused_and_repeats_are_not(self):
        @self.tools.tool
        def size(members: set[int] = frozenset(), names: dict[int, str] | None = None) -> str:
            return str(len(members))

        alike = [number * sys.hash_info.modulus for number in range(100)]
        wire = self.connect()
        self.assertIn("same hash", textOf(wire.call("size", members=alike)))
        self.assertIn("same hash", textOf(wire.call("size", names=dict.fromkeys(alike, ""))))
        self.assertEqual(textOf(wire.call("size", members=[-1, -2] * 500)), "2")

    def test_a_toolset_in_the_place_of_a_server_names_the_remedy(self):
        for serve in (runStdio, StdioService, MCPResource, lambda it: ListenService(it, "tcp:0")):
            self.assertIn("Server(toolset)", str(self.assertRaises(TypeError, serve, self.tools)))
