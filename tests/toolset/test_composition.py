"""Mounting, binding to instances, and toolsets of a user's own class."""

import gc
import weakref

import attrs
from twisted.internet.task import Clock
from twisted.python import threadable
from zope.interface import implementer

from twisted_mcp import Server, Toolset
from twisted_mcp.interfaces import IToolset

from ..server.case import HANDSHAKE, INTERNAL_ERROR, FeatureCase, accept, methodsOf
from ..support.wire import textOf


def having(*names, **options):
    toolset = Toolset(**options)
    for name in names:
        toolset.tool(lambda: "ran", name=name)
    return toolset


class Mounting(FeatureCase):
    def test_prefixes_nest_and_leave_uris_alone(self):
        inner, middle = having("t"), Toolset()
        inner.prompt(lambda: "", name="p")
        inner.resource("a://b")(lambda: "held")
        middle.mount(inner, "in")
        self.tools.mount(middle, "mid")
        wire = self.connect()
        self.assertEqual(self.names(wire) + self.names(wire, "prompts"), ["mid_in_t", "mid_in_p"])
        self.assertEqual(textOf(wire.call("mid_in_t")), "ran")
        self.assertIn('"mid_in_t"', textOf(wire.call("mid_in_t", extra=1)))
        self.assertEqual(wire.result("resources/read", uri="a://b")["contents"][0]["text"], "held")

    def test_changes_below_show_under_every_prefix(self):
        inner = having("old")
        self.tools.mount(inner, "a")
        self.tools.mount(inner, "b")
        wire = self.connect()
        self.watch(wire)
        inner.remove(tool="old")
        inner.tool(lambda: "", name="new")
        self.assertEqual(methodsOf(wire.read()), ["notifications/tools/list_changed"] * 2)
        self.assertEqual(self.names(wire), ["a_new", "b_new"])

    def test_a_clash_anywhere_changes_nothing(self):
        inner = Toolset()
        wire = self.connect([having("taken"), self.tools])
        self.tools.mount(inner)
        with self.assertRaisesRegex(ValueError, '"taken".*prefix'):
            self.tools.mount(having("free", "taken"))
        self.assertRaises(ValueError, inner.tool, lambda: "", name="taken")
        self.assertEqual(self.names(wire), ["taken"])
        self.assertEqual(self.names(self.connect(inner)), [])

    def test_a_clash_of_uris_does_not_advise_a_prefix(self):
        inner = Toolset()
        inner.resource("a://b")(lambda: "")
        self.tools.mount(inner, "a")
        with self.assertRaisesRegex(ValueError, "another URI"):
            self.tools.mount(inner, "b")

    def test_cycles_bad_prefixes_and_other_objects_are_refused(self):
        inner = Toolset()
        self.tools.mount(inner)
        self.assertRaises(ValueError, inner.mount, self.tools)
        self.assertRaises(TypeError, inner.mount, object())
        with self.assertRaisesRegex(ValueError, "prefix="):
            inner.mount(Toolset(), "a b")

    def test_instructions_are_joined_outermost_first(self):
        outer = Toolset(instructions="Outer.")
        outer.mount(Toolset(instructions="Inner."))
        result = self.connect(outer).result("server/discover")
        self.assertEqual(result["instructions"], "Outer.\n\nInner.")

    def test_a_toolset_does_not_keep_a_server_that_is_gone(self):
        server = Server(self.tools, reactor=Clock())
        server.startService()
        server.stopService()
        gone = weakref.ref(server)
        del server
        gc.collect()
        self.assertIsNone(gone())


@attrs.define
class Shop:
    town: str
    opened: bool = False
    tools = Toolset("shop")
    back = Toolset()
    tools.mount(back, "back")

    @tools.startup
    def open(self):
        self.opened = True

    @back.tool
    def where(self) -> str:
        return self.town

    def links(self):
        return [f"shop://{self.town}"]

    def towns(self, typed):
        return [self.town]

    @tools.resource("shop://{town}", listing=links, complete={"town": towns})
    def sign(self, town: str) -> str:
        return self.town


class Binding(FeatureCase):
    def test_every_kind_of_handler_gets_its_own_instance(self):
        for shop in (Shop("Oslo"), Shop("Rome")):
            wire = self.connect(shop.tools)
            self.assertEqual(textOf(wire.call("back_where")), shop.town)
            self.assertEqual(self.names(wire, "resources"), [f"shop://{shop.town}"])
            completed = wire.result(
                "completion/complete",
                ref={"type": "ref/resource", "uri": "shop://{town}"},
                argument={"name": "town", "value": ""},
            )
            self.assertEqual(completed["completion"]["values"], [shop.town])
            self.assertTrue(shop.opened)

    def test_an_unbound_toolset_names_the_remedy(self):
        with self.assertRaisesRegex(TypeError, "toolset of an instance"):
            Server(Shop.tools)

    def test_a_change_stays_with_its_instance(self):
        shop = Shop("Oslo")
        shop.tools.tool(lambda: "", name="extra")
        gc.collect()
        self.assertEqual(self.names(self.connect(shop.tools)), ["back_where", "extra"])
        self.assertEqual(self.names(self.connect(Shop("Rome").tools)), ["back_where"])

    def test_a_notice_comes_from_its_own_instance_or_from_the_class(self):
        shop = Shop("Oslo")
        wire = self.connect(shop.tools)
        self.watch(wire, "a://own", "a://other", "a://class")
        shop.tools.notifyResourceUpdated("a://own")
        Shop("Rome").tools.notifyResourceUpdated("a://other")
        Shop.tools.notifyResourceUpdated("a://class")
        self.assertEqual([each["params"]["uri"] for each in wire.read()], ["a://own", "a://class"])


@implementer(IToolset)
class Gateway:
    def __init__(self):
        self.events = []
        self.schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        self.offered = {
            "tools": [{"name": "t", "inputSchema": self.schema}],
            "prompts": [{"name": "p", "arguments": [{"name": "call", "required": True}]}],
            "resources": [{"name": "r", "uri": "g://r"}],
            "resourceTemplates": [{"name": "any", "uriTemplate": "g://any/{id}"}],
        }

    def start(self, notifier):
        self.notifier = notifier
        notifier.notifyToolsChanged()
        self.events.append("start")

    def definitions(self):
        self.events.append("definitions")
        return self.offered

    async def handle(self, method, name, arguments, call):
        if arguments.get("n") == 0:
            return await call.ask("Which?", str)
        return f"{method} {name} {arguments}"

    def stop(self):
        self.events.append("stop")


class Providers(FeatureCase):
    def setUp(self):
        super().setUp()
        self.gateway = Gateway()

    def begin(self):
        wire = self.connect(self.gateway)
        self.watch(wire, "g://r")
        return wire

    def test_requests_are_routed_under_the_providers_own_names(self):
        self.tools.mount(self.gateway, "g")
        wire = self.connect()
        self.assertEqual(textOf(wire.call("g_t", n=1)), "tools/call t {'n': 1}")
        [message] = wire.result("prompts/get", name="g_p", arguments={"call": "x"})["messages"]
        self.assertEqual(message["content"]["text"], "prompts/get p {'call': 'x'}")
        [found] = wire.result("resources/read", uri="g://any/7")["contents"]
        self.assertEqual(found["text"], "resources/read g://any/{id} {'id': '7'}")

    def test_arguments_are_checked_and_questions_can_be_asked(self):
        wire = self.begin()
        self.assertTrue(wire.call("t", n="many")["isError"])
        reply = self.converse(wire, lambda _: accept(value="that"), name="t", arguments={"n": 0})
        self.assertEqual(textOf(reply["result"]), "that")

    def test_a_notice_reloads_even_what_was_changed_in_place(self):
        wire = self.begin()
        self.gateway.schema["required"] = ["n"]
        self.gateway.offered["prompts"].clear()
        self.gateway.notifier.notifyToolsChanged()
        self.gateway.notifier.notifyResourceUpdated("g://r")
        self.assertEqual(
            {method.split("/", 1)[1] for method in methodsOf(wire.read())},
            {"tools/list_changed", "prompts/list_changed", "resources/updated"},
        )
        self.assertTrue(wire.call("t")["isError"])
        self.assertEqual(self.names(wire, "prompts"), [])

    def test_a_bad_reload_leaves_what_was_there(self):
        wire = self.begin()
        self.gateway.offered["tools"] = [{"name": "no good", "inputSchema": {"type": "object"}}]
        self.gateway.notifier.notifyToolsChanged()
        self.assertEqual(self.names(wire), ["t"])
        self.assertEqual(len(self.flushLoggedErrors(ValueError)), 1)

    def test_a_reload_that_clashes_with_a_neighbour_changes_nothing(self):
        self.tools.tool(lambda: "mine", name="taken")
        self.tools.mount(self.gateway)
        wire = self.connect()
        self.names(wire)
        self.gateway.offered["tools"] = [
            {"name": name, "inputSchema": {"type": "object"}} for name in ("new", "taken")
        ]
        self.gateway.notifier.notifyToolsChanged()
        self.assertEqual(self.names(wire), ["taken", "t"])
        self.assertEqual(len(self.flushLoggedErrors(ValueError)), 1)

    def test_a_reload_between_pages_repeats_and_skips_nothing(self):
        def offer(description):
            self.gateway.offered["tools"] = [
                {"name": name, "description": description, "inputSchema": {"type": "object"}}
                for name in "abcd"
            ]

        offer("old")
        wire = self.connect(self.gateway, pageSize=2)
        first = wire.result("tools/list")
        offer("new")
        self.gateway.notifier.notifyToolsChanged()
        second = wire.result("tools/list", cursor=first["nextCursor"])
        self.assertEqual([each["name"] for each in first["tools"] + second["tools"]], list("abcd"))
        self.assertNotIn("nextCursor", second)

    def test_a_notice_from_a_thread_goes_through_the_servers_own_reactor(self):
        wire, handed = self.begin(), []
        self.names(wire)
        wire.clock.callFromThread = lambda *call: handed.append(call)
        self.patch(threadable, "ioThread", -1)
        self.gateway.offered = {}
        self.gateway.notifier.notifyToolsChanged()
        del wire.clock.callFromThread
        self.assertEqual(self.names(wire), ["t"])
        [(function, *arguments)] = handed
        function(*arguments)
        self.assertEqual(self.names(wire), [])

    def test_it_is_started_once_and_consulted_only_until_it_is_stopped(self):
        self.tools.mount(self.gateway, "a")
        self.gateway.offered = {}
        self.tools.mount(self.gateway, "b")
        wire = self.connect()
        self.names(wire)
        wire.server.close()
        self.gateway.notifier.notifyToolsChanged()
        self.assertEqual(self.gateway.events, ["start", "definitions", "stop"])

    def test_reloads_are_coalesced_and_end_with_the_server(self):
        wire, numbers = self.begin(), iter(range(100))
        self.gateway.definitions = lambda: self.pending(next(numbers))
        for _ in range(10):
            self.gateway.notifier.notifyToolsChanged()
        self.pending.finish(0, {})
        self.gateway.notifier.notifyToolsChanged()
        wire.server.close()
        self.assertEqual((list(self.pending.started), self.pending.cancelled), ([0, 1], [1]))

    def test_it_is_stopped_if_its_first_definitions_fail(self):
        self.gateway.definitions = lambda: 1 / 0
        self.revision = FeatureCase.revision
        self.assertEqual(self.connect(self.gateway).error("tools/list")["code"], INTERNAL_ERROR)
        self.assertEqual(self.gateway.events, ["start", "stop"])
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)


class ProvidersAfterHandshake(Providers):
    revision = HANDSHAKE
