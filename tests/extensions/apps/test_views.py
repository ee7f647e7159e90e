"""Declaring a view, and what hosts of both kinds and both eras are then served."""

from pathlib import Path
from tempfile import TemporaryDirectory

from twisted_mcp import Call, Text, Toolset
from twisted_mcp.apps import View, showsViews

from ...server.case import HANDSHAKE, FeatureCase, methodsOf
from ...support.wire import textOf

UI, TYPE = "io.modelcontextprotocol/ui", "text/html;profile=mcp-app"
SHOWS = {"extensions": {UI: {"mimeTypes": [TYPE]}}}
PAGE = "<!doctype html><p>Größe"


def declare(tools, name, **options):
    tools.tool(lambda: name, name=name, **options)


class AppsCase(FeatureCase):
    def isDeclared(self, capabilities=SHOWS):
        wire = self.connect(self._wires[0].server if self._wires else None, capabilities)
        said = wire.result("server/discover") if self.stateless else wire.initialized
        return UI in said["capabilities"].get("extensions", {})


class ViewTests(AppsCase):
    def test_all_that_a_host_needs_follows_from_the_view(self):
        view = View(
            PAGE,
            connectDomains=" HTTPS://api.example.com/ ",
            resourceDomains=["https://*.example.com:8443"],
            permissions=["camera"],
            prefersBorder=False,
        )
        declare(self.tools, "stock", view=view, meta={"mine": 1})
        wire = self.connect(capabilities=SHOWS)
        [tool], [listed] = (wire.result(f"{kind}/list")[kind] for kind in ("tools", "resources"))
        uri = listed["uri"]
        self.assertTrue(uri.startswith("ui://"))
        self.assertEqual(tool["_meta"], {"mine": 1, "ui": {"resourceUri": uri}})
        policy = {
            "connectDomains": ["https://api.example.com"],
            "resourceDomains": ["https://*.example.com:8443"],
        }
        meta = {"ui": {"csp": policy, "permissions": {"camera": {}}, "prefersBorder": False}}
        self.assertEqual((listed["mimeType"], listed["_meta"]), (TYPE, meta))
        self.assertEqual(
            wire.result("resources/read", uri=uri)["contents"],
            [{"uri": uri, "mimeType": TYPE, "text": PAGE, "_meta": meta}],
        )

    def test_the_meta_of_any_resource_is_on_its_contents(self):
        meta = {"ui": {"csp": {"connectDomains": ["https://stock.example"]}}, "by": "all"}
        self.tools.resource("ui://fixed", name="fixed", meta=meta)(lambda: PAGE)

        @self.tools.resource("ui://made/{key}", meta=meta)
        def made(key: str) -> Text:
            return Text(PAGE, meta={"by": key})

        wire = self.connect()
        for uri, wanted in {"ui://fixed": meta, "ui://made/one": meta | {"by": "one"}}.items():
            self.assertEqual(wire.result("resources/read", uri=uri)["contents"][0]["_meta"], wanted)

    def test_a_page_and_the_capability_last_as_long_as_some_tool_has_the_view(self):
        self.assertFalse(self.isDeclared())
        wire, view = self._wires[0], View(PAGE)
        self.watch(wire)
        declare(self.tools, "one", view=view)
        declare(self.tools, "two", view=view.onlyFor("app"))
        wire.clock.advance(1)
        self.assertIn("notifications/resources/list_changed", methodsOf(wire.read()))
        for name in ("one", "two"):
            self.assertTrue(self.isDeclared())
            self.assertEqual(self.names(wire, "resources"), ["view"])
            self.tools.remove(tool=name)
        self.assertFalse(self.isDeclared())
        self.assertEqual(self.names(wire, "resources"), [])

    def test_instances_of_one_class_share_their_view(self):
        class Shop:
            tools = Toolset()

            @tools.tool(view=View(PAGE))
            def stock(self) -> int:
                return 1

        north, south = Shop().tools, Shop().tools
        self.tools.mount(north, "north")
        self.tools.mount(south, "south")
        wire = self.connect()
        for shop in (north, south):
            self.assertEqual(self.names(wire, "resources"), ["view"])
            self.tools.unmount(shop)
        self.assertEqual(self.names(wire, "resources"), [])

    def test_a_toolset_may_declare_the_same_page_as_a_relay_would(self):
        declare(self.tools, "stock", view=View(PAGE))
        wire, relay = self.connect(), Toolset()
        [page] = wire.result("resources/list")["resources"]
        relay.resource(page["uri"], name="relayed")(lambda: PAGE)
        for change, names in [
            (lambda: self.tools.mount(relay), ["relayed"]),
            (lambda: self.tools.remove(tool="stock"), ["relayed"]),
            (lambda: declare(self.tools, "stock", view=View(PAGE)), ["relayed"]),
            (lambda: self.tools.unmount(relay), ["view"]),
        ]:
            change()
            self.assertEqual(self.names(wire, "resources"), names)

    def test_another_page_or_policy_has_another_uri(self):
        views = [View(PAGE), View(PAGE), View(PAGE + "!"), View(PAGE, connectDomains="wss://a.b")]
        for number, view in enumerate(views):
            declare(self.tools, f"tool{number}", view=view)
        self.assertEqual(len(self.names(self.connect(), "resources")), 3)

    def test_only_a_host_with_views_is_told_of_a_tool_for_views(self):
        view = View(PAGE)
        declare(self.tools, "page", view=view.onlyFor("app"))
        declare(self.tools, "model", view=view.onlyFor("model"))
        declare(self.tools, "both", view=view)
        self.assertEqual(self.names(self.connect(capabilities={})), ["model", "both"])
        tools = self.connect(capabilities=SHOWS).result("tools/list")["tools"]
        audiences = [tool["_meta"]["ui"].get("visibility") for tool in tools]
        self.assertEqual(audiences, [["app"], ["model"], None])

    def test_a_handler_can_tell_which_host_it_has(self):
        @self.tools.tool(view=View(PAGE))
        def kind(call: Call) -> str:
            return str(showsViews(call))

        self.assertEqual(textOf(self.connect(capabilities=SHOWS).call("kind")), "True")
        for said in (None, {}, {"mimeTypes": ["text/uri-list", 1]}, {"mimeTypes": TYPE}):
            wire = self.connect(capabilities={"extensions": {UI: said}})
            self.assertEqual(textOf(wire.call("kind")), "False")


class HandshakeViewTests(ViewTests):
    revision = HANDSHAKE


class DeclarationTests(AppsCase):
    def setUp(self):
        super().setUp()
        self.file = Path(self.enterContext(TemporaryDirectory()), "my page.html")

    def test_a_file_is_read_as_it_was_saved(self):
        self.file.write_bytes(f"{PAGE}\r\n".encode("utf-8-sig"))
        declare(self.tools, "stock", view=View(self.file))
        wire = self.connect()
        [listed] = wire.result("resources/list")["resources"]
        [page] = wire.result("resources/read", uri=listed["uri"])["contents"]
        self.assertEqual((listed["name"], page["text"]), ("my page.html", PAGE + "\n"))

    def test_a_mistake_is_named_at_once(self):
        def refused(words, function, *arguments, **options):
            with self.assertRaises((ValueError, TypeError, OSError)) as raised:
                function(*arguments, **options)
            self.assertIn(words, str(raised.exception))

        refused("my page.html", View, self.file)
        self.file.write_text("")
        refused("holds no HTML", View, self.file)
        self.file.write_text(PAGE, "utf-16")
        refused("not in UTF-8", View, self.file)
        refused("pathlib.Path", View, "page.html")
        for origin in ("example.com", "https://a.b/path", "https://a.b; script-src *", "*"):
            refused("not an origin", View, PAGE, connectDomains=[origin])
        refused("clipboardWrite", View, PAGE, permissions=["clipboard"])
        refused("True or False", View, PAGE, prefersBorder="no")
        refused('"app" or "model"', View(PAGE).onlyFor, "user")
        refused("must be a View", declare, self.tools, "stock", view=PAGE)
        meta = {"ui": {"resourceUri": "ui://other"}}
        refused("clash", declare, self.tools, "stock", view=View(PAGE), meta=meta)

    def test_a_list_that_depends_on_the_host_is_not_for_a_shared_cache(self):
        self.tools = Toolset(ttl=60, cacheScope="public")
        declare(self.tools, "both", view=View(PAGE))
        self.assertEqual(self.connect().result("tools/list")["cacheScope"], "public")
        declare(self.tools, "page", view=View(PAGE).onlyFor("app"))
        for capabilities in ({}, SHOWS):
            listed = self.connect(capabilities=capabilities).result("tools/list")
            self.assertEqual(listed["cacheScope"], "private")
