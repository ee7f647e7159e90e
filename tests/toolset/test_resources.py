"""Resources at fixed URIs, behind templates, and in folders."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import Embedded, Image, Link, Text, ToolError, Toolset
from twisted_mcp._schema.templates import Template

from ..server.case import HANDSHAKE, INTERNAL_ERROR, INVALID_PARAMS, FeatureCase
from ..support.properties import reproducible
from ..support.systems import notOnWindows


@dataclass
class Item:
    sku: str
    count: int


class ResourceCase(FeatureCase):
    def contents(self, uri):
        return self.connect().result("resources/read", uri=uri)["contents"]

    def refusal(self, uri):
        return self.connect().error("resources/read", uri=uri)

    def assertNotFound(self, uri):
        error = self.refusal(uri)
        self.assertEqual(error["code"], INVALID_PARAMS if self.stateless else -32002, uri)
        self.assertEqual(error["data"], {"uri": uri})


class Reading(ResourceCase):
    def test_the_value_decides_between_text_bytes_and_json(self):
        expected = [
            ("hello", {"mimeType": "text/plain", "text": "hello"}),
            ("", {"mimeType": "text/plain", "text": ""}),
            (Text("hello"), {"mimeType": "text/plain", "text": "hello"}),
            (b"\xff", {"mimeType": "application/octet-stream", "blob": "/w=="}),
            (bytearray(b"\xff"), {"mimeType": "application/octet-stream", "blob": "/w=="}),
            (Image(b"\xff", "image/png"), {"mimeType": "image/png", "blob": "/w=="}),
            (Item("a", 1), {"mimeType": "application/json", "text": '{"sku":"a","count":1}'}),
            ([], {"mimeType": "application/json", "text": "[]"}),
            (0, {"mimeType": "application/json", "text": "0"}),
        ]

        @self.tools.resource("v://{index}")
        def value(index: int):
            return expected[index][0]

        for index, (_, members) in enumerate(expected):
            self.assertEqual(self.contents(f"v://{index}"), [{"uri": f"v://{index}", **members}])

    def test_several_parts_keep_their_own_uri_and_meta(self):
        parts = ["first", Embedded("a://two", "second", meta={"k": 1})]
        self.tools.resource("a://all", name="all")(lambda: parts)
        self.assertEqual(
            self.contents("a://all"),
            [
                {"uri": "a://all", "mimeType": "text/plain", "text": "first"},
                {"uri": "a://two", "text": "second", "_meta": {"k": 1}},
            ],
        )

    def test_a_definition_carries_what_was_declared(self):
        @self.tools.resource("a://b", title="B", size=3, annotations={"priority": 0.5})
        def b() -> Item:
            """The b."""

        [listed] = self.connect().result("resources/list")["resources"]
        self.assertEqual(
            listed,
            {
                "uri": "a://b",
                "name": "b",
                "title": "B",
                "description": "The b.",
                "mimeType": "application/json",
                "size": 3,
                "annotations": {"priority": 0.5},
            },
        )

    def test_none_and_an_unknown_uri_are_not_found(self):
        @self.tools.resource("item://{sku}")
        async def item(sku: str) -> Item | None:
            return None

        self.assertNotFound("item://x")
        self.assertNotFound("other://x")

    def test_a_value_that_contradicts_its_annotation_is_an_error(self):
        @self.tools.resource("a://item")
        def item() -> Item:
            return "no"

        @self.tools.resource("a://text")
        def text() -> str:
            return b"no"

        self.tools.resource("a://link", name="link")(lambda: Link("a://item"))
        for uri in ("a://item", "a://text", "a://link"):
            self.assertEqual(self.refusal(uri)["code"], INTERNAL_ERROR)
            self.assertEqual(len(self.flushLoggedErrors()), 1)

    def test_only_a_tool_error_shows_its_text(self):
        @self.tools.resource("a://{which}")
        def failing(which: str):
            raise ToolError("it is locked") if which == "shown" else KeyError("secret")

        self.assertEqual(self.refusal("a://shown")["message"], "it is locked")
        self.assertNotIn("secret", str(self.refusal("a://hidden")))
        self.assertEqual(len(self.flushLoggedErrors(KeyError)), 1)

    def test_variables_are_decoded_and_typed(self):
        @self.tools.resource("log://{year}/{+path}{?level,limit}")
        def log(year: int, path: str, level: Literal["a", "b"] = "a", limit: int = 10):
            return repr((year, path, level, limit))

        [found] = self.contents("log://2026/x/y%20z?limit=3")
        self.assertEqual(found["text"], "(2026, 'x/y z', 'a', 3)")
        self.assertIn('"year"', self.refusal("log://soon/x")["message"])
        self.assertNotFound("log://2026/x?colour=red")

    def test_a_fixed_uri_wins_and_then_the_first_template(self):
        self.tools.resource("a://{name}", name="one")(lambda name: "first")
        self.tools.resource("a://{+path}", name="any")(lambda path: "second")
        self.tools.resource("a://fixed", name="fixed")(lambda: "fixed")
        texts = [self.contents(uri)[0]["text"] for uri in ("a://fixed", "a://x", "a://x/y")]
        self.assertEqual(texts, ["fixed", "first", "second"])

    def test_a_variable_that_would_leave_a_folder_never_reaches_the_handler(self):
        self.tools.resource("d://f/{name}", name="f")(lambda name: self.fail(name))
        for name in ("..%2Fprivate", "..", "a%2F..%2F..", "..%5Cx", "a%00", "%2Fetc", "C:%5Cx"):
            error = self.refusal(f"d://f/{name}")
            self.assertEqual(error["code"], INVALID_PARAMS)
            self.assertIn('"name"', error["message"])

    def test_dots_in_a_name_and_unchecked_variables_pass(self):
        self.tools.resource("d://{a}/{b}", name="d", unchecked=["b"])(lambda a, b: f"{a} {b}")
        self.assertEqual(self.contents("d://v1..v2/..%2Fx")[0]["text"], "v1..v2 ../x")

    def test_a_listing_is_computed_for_each_request(self):
        links = ["item://a"]
        self.tools.resource("item://{sku}", name="item", listing=lambda: links)(lambda sku: sku)
        wire = self.connect()
        self.assertEqual(self.names(wire, "resources"), ["item://a"])
        links.append(Link("item://b", "B"))
        self.assertEqual(self.names(wire, "resources"), ["item://a", "B"])
        [template] = wire.result("resources/templates/list")["resourceTemplates"]
        self.assertEqual(template["uriTemplate"], "item://{sku}")

    def test_cancelling_a_list_cancels_its_listing(self):
        self.tools.resource("i://{a}", name="i", listing=lambda: self.pending())(lambda a: a)
        wire = self.connect()
        wire.cancel(wire.start("resources/list"))
        self.assertEqual((self.pending.cancelled, wire.read()), (["it"], []))


class ReadingAfterHandshake(Reading):
    revision = HANDSHAKE


class Folders(ResourceCase):
    def setUp(self):
        super().setUp()
        self.outside = Path(self.enterContext(TemporaryDirectory()))
        self.root = self.outside / "served"
        (self.root / "sub").mkdir(parents=True)
        (self.outside / "private").write_text("secret")
        (self.root / "sub" / "a b#.txt").write_text("é", encoding="utf-8")
        self.tools.folder("d://f", self.root, maxBytes=10)

    def test_every_listed_file_can_be_read(self):
        (self.root / "picture.png").write_bytes(b"\x89PNG")
        (self.root / "zeros").write_bytes(b"\0\0\0")
        listed = self.connect().result("resources/list")["resources"]
        self.assertEqual(
            [self.contents(each["uri"])[0] for each in listed],
            [
                {"uri": "d://f/picture.png", "mimeType": "image/png", "blob": "iVBORw=="},
                {"uri": "d://f/zeros", "mimeType": "application/octet-stream", "blob": "AAAA"},
                {"uri": "d://f/sub/a%20b%23.txt", "mimeType": "text/plain", "text": "é"},
            ],
        )

    def test_paths_that_lead_outside_are_refused(self):
        absolute = str(self.outside / "private")
        for path in ("../private", "..%2Fprivate", "sub/../../private", absolute, "a%00"):
            self.assertEqual(self.refusal(f"d://f/{path}")["code"], INVALID_PARAMS)

    @notOnWindows("Wine makes no symbolic links")
    def test_links_are_followed_only_within_the_folder(self):
        (self.root / "file").symlink_to(self.outside / "private")
        (self.root / "folder").symlink_to(self.outside)
        (self.root / "loop").symlink_to("loop")
        (self.root / "inside").symlink_to("sub/a b#.txt")
        for path in ("file", "folder/private", "loop"):
            self.assertNotFound(f"d://f/{path}")
        self.assertEqual(self.contents("d://f/inside")[0]["text"], "é")
        self.assertEqual(self.names(self.connect(), "resources"), ["inside", "sub/a b#.txt"])

    @notOnWindows("there are no FIFOs")
    def test_hidden_and_special_files_are_neither_read_nor_listed(self):
        (self.root / ".env").write_text("secret")
        (self.root / "alias").symlink_to(".env")
        os.mkfifo(self.root / "fifo")
        for path in (".env", "alias", "fifo", "sub", "missing", "x" * 5000):
            self.assertNotFound(f"d://f/{path}")
        self.assertEqual(self.names(self.connect(), "resources"), ["sub/a b#.txt"])

    def test_the_size_limit_is_exact_and_named(self):
        (self.root / "fits").write_text("x" * 10)
        (self.root / "large").write_text("x" * 11)
        self.assertEqual(self.contents("d://f/fits")[0]["text"], "x" * 10)
        self.assertIn("maxBytes", self.refusal("d://f/large")["message"])

    def test_paths_are_completed(self):
        result = self.connect().result(
            "completion/complete",
            ref={"type": "ref/resource", "uri": "d://f/{+path}"},
            argument={"name": "path", "value": "su"},
        )
        self.assertEqual(result["completion"]["values"], ["sub/a b%23.txt"])


class FoldersAfterHandshake(Folders):
    revision = HANDSHAKE


class Declaring(SynchronousTestCase):
    def test_mistakes_are_named_at_registration(self):
        for uri, function, options, complaint in [
            ("nothing", lambda: 1, {}, "scheme"),
            ("a://{a}{b}", lambda a, b: 1, {}, "ambiguous"),
            ("a://{+a}/{+b}", lambda a, b: 1, {}, "ambiguous"),
            ("a://{a}/{a}", lambda a: 1, {}, "twice"),
            ("a://{/a}", lambda a: 1, {}, "supported forms"),
            ("a://{a", lambda a: 1, {}, "supported forms"),
            ("a://{a}", lambda: 1, {}, 'no parameter "a"'),
            ("a://b{?a}", lambda a: 1, {}, "needs a default"),
            ("a://b", lambda: 1, {"listing": list}, "only a template"),
            ("a://b", lambda: 1, {"ttl": -1}, "ttl"),
            ("a://b", lambda: 1, {"mime": "x"}, "mimeType"),
            ("a://{path}", lambda path: 1, {"unchecked": "path"}, "unchecked"),
            ("a://{a}", lambda a: 1, {"complete": {"b": lambda typed: []}}, "no such parameter"),
        ]:
            with self.assertRaisesRegex((TypeError, ValueError), complaint):
                Toolset().resource(uri, **options)(function)

    def test_a_folder_must_exist(self):
        with self.assertRaisesRegex(ValueError, "not a folder"):
            Toolset().folder("d://f", __file__)


class Templates(SynchronousTestCase):
    @reproducible()
    @given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=4, max_size=4))
    def test_an_expansion_matches_back_to_its_values(self, values):
        a, path, b, q = values
        uri = f"s://{quote(a, '')}/x/{quote(path)}/{quote(b, '')}.json?q={quote(q, '')}"
        found = Template("s://{a}/x/{+path}/{b}.json{?q}").match(uri)
        self.assertEqual(found, {"a": a, "path": path, "b": b, "q": q})

    def test_near_misses_do_not_match(self):
        template = Template("s://{a}-{b}-{c}/end{?q}")
        for uri in ("s://1-2/end", "s://1-2-/end", "s://1-2-3/4/end", "s://1-2-%ff/end"):
            self.assertIsNone(template.match(uri), uri)
        self.assertIsNone(template.match("s://1-2-3/end?q=1&q=2"))
        # Backtracking would never finish this.
        self.assertIsNone(template.match("s://" + "-" * 10**6 + "//end"))
