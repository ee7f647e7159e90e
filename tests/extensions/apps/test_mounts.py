"""Views whose tools are renamed, guarded, or described by someone else."""

import pytest_twisted
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from zope.interface import implementer

from twisted_mcp import Caller, ProtocolError, Result, Toolset
from twisted_mcp.apps import View
from twisted_mcp.interfaces import IToolset
from twisted_mcp.testing import connect

from ...server.case import HANDSHAKE, INVALID_PARAMS
from ...support.wire import textOf
from .test_views import PAGE, SHOWS, TYPE, AppsCase, declare

PREFIX = "twisted-mcp/prefix"
POLICY = {"ui": {"csp": {"connectDomains": ["https://stock.example"]}}}


@implementer(IToolset)
class Elsewhere:
    """Gives definitions as another server would, and results with the prefix of a mount there."""

    def __init__(self, started=None, prefix=None):
        self._started = started
        self._meta = prefix and {PREFIX: prefix}

    def start(self, notifier):
        return self._started

    def definitions(self):
        links = {
            "stock": {"resourceUri": "ui://stock"},
            "add": {"visibility": ["app"]},
            "order": {"visibility": ["model"]},
        }
        tools = [
            {"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui}}
            for name, ui in links.items()
        ]
        page = {"uri": "ui://stock", "name": "stock", "mimeType": TYPE, "_meta": POLICY}
        return {"tools": tools, "resources": [page]}

    def handle(self, method, name, arguments, call):
        return Result(name, meta=self._meta) if method == "tools/call" else PAGE

    def stop(self):
        pass


def shop():
    tools = Toolset()
    declare(tools, "stock", view=View(PAGE))
    declare(tools, "add")
    return tools


class MountTests(AppsCase):
    def test_an_itoolset_under_a_prefix_has_it_all(self):
        self.tools.mount(Elsewhere(), "far")
        self.assertTrue(self.isDeclared())
        wire = self._wires[0]
        self.assertEqual(self.names(wire), ["far_stock", "far_add", "far_order"])
        self.assertEqual(self.names(self.connect(capabilities={})), ["far_stock", "far_order"])
        [page] = wire.result("resources/read", uri="ui://stock")["contents"]
        self.assertEqual(page["_meta"], POLICY)
        self.assertEqual(wire.call("far_stock")["_meta"][PREFIX], "far_")
        self.assertEqual([textOf(wire.call(name)) for name in ("far_add", "add")], ["add", "add"])

    def test_prefixes_add_up_here_and_in_another_server(self):
        middle = Toolset()
        middle.mount(Elsewhere(prefix="c_"), "b")
        self.tools.mount(middle, "a")
        wire = self.connect(capabilities=SHOWS)
        self.assertEqual(wire.call("a_b_stock")["_meta"][PREFIX], "a_b_c_")

    def test_a_hand_written_view_that_is_mounted_late_has_it_too(self):
        wire, late = self.connect(capabilities=SHOWS), Toolset()
        self.assertFalse(self.isDeclared())
        declare(late, "stock", meta={"ui": {"resourceUri": "ui://stock"}})
        self.tools.mount(late, "late")
        self.assertTrue(self.isDeclared())
        self.assertEqual(wire.call("stock")["_meta"][PREFIX], "late_")

    def test_a_bare_name_reaches_only_what_a_view_could_mean(self):
        plain = Toolset()
        declare(plain, "wipe")
        self.tools.mount(plain, "plain")
        self.tools.mount(Elsewhere(), "far")
        declare(self.tools, "far_reach")
        wire = self.connect(capabilities=SHOWS)
        for name in ("wipe", "order", "reach", "", "dd", None):
            self.assertEqual(wire.error("tools/call", name=name)["code"], INVALID_PARAMS)
        self.assertIn("unknown", self.connect().error("tools/call", name="add")["message"])

    def test_a_bare_name_of_two_mounts_is_not_guessed_at(self):
        self.tools.mount(shop(), "north")
        self.tools.mount(shop(), "south")
        wire = self.connect(capabilities=SHOWS)
        self.assertIn(PREFIX, wire.error("tools/call", name="add")["message"])
        self.assertEqual(wire.call("south_stock")["_meta"][PREFIX], "south_")

    def test_middleware_sees_the_full_name(self):
        def guard(request, proceed):
            if request.target == "shop_add":
                raise ProtocolError(INVALID_PARAMS, "not today")
            return proceed(request)

        self.tools.mount(shop(), "shop")
        wire = self.connect(capabilities=SHOWS, middleware=[guard])
        self.assertEqual(wire.error("tools/call", name="add")["message"], "not today")


class HandshakeMountTests(MountTests):
    revision = HANDSHAKE


def test_the_result_of_a_task_has_the_prefix():
    inner, tools, results = Toolset(), Toolset(), []
    inner.tool(lambda: "counted", name="stock", task="required", view=View(PAGE))
    tools.mount(inner, "shop")
    client = connect(tools, declaredExtensions=SHOWS["extensions"])
    client.call("shop_stock").addBoth(results.append)
    client.close()
    assert [(each.text, each.raw["_meta"][PREFIX]) for each in results] == [("counted", "shop_")]


class AccessTests(AppsCase):
    def test_requests_that_wait_for_the_start_are_treated_alike(self):
        self.tools.mount(Elsewhere(started := Deferred()), "far")
        plain = self.connect(capabilities={})
        shows = self.connect(plain.server, SHOWS)
        listing, call = plain.start("tools/list"), shows.startCall("add")
        started.callback(None)
        self.assertEqual(len(plain.reply(listing)["result"]["tools"]), 2)
        self.assertEqual(textOf(shows.reply(call)["result"]), "add")

    def test_scopes_guard_the_page_and_a_bare_name(self):
        self.tools.mount(shop(), "shop", scopes=["staff"])

        def clientWith(*scopes):
            caller = Caller("ann", scopes)
            client = connect(self.tools, caller=caller, declaredExtensions=SHOWS["extensions"])
            self.addCleanup(client.close)
            return client

        staff, guest = clientWith("staff"), clientWith()
        [page] = self.successResultOf(staff.resources())
        self.assertEqual(self.successResultOf(staff.call("add")).text, "add")
        self.assertEqual(self.successResultOf(guest.resources()), [])
        for refused in (guest.read(page["uri"]), guest.call("add")):
            self.assertIn("staff", self.failureResultOf(refused, ProtocolError).value.message)
        declare(self.tools, "open", view=View(PAGE))
        self.assertEqual(self.successResultOf(guest.resources()), [page])
        self.tools.remove(tool="open")
        self.assertEqual(self.successResultOf(guest.resources()), [])


@pytest_twisted.ensureDeferred
async def test_a_thread_may_add_the_first_view():
    tools = Toolset()

    @tools.tool(blocking=True)
    def grow() -> None:
        declare(tools, "page", view=View(PAGE).onlyFor("app"))
        declare(tools, "both", view=View(PAGE))

    client = connect(tools, clock=reactor)
    try:
        await client.call("grow")
        assert [tool["name"] for tool in await client.tools()] == ["grow", "both"]
    finally:
        await client.close()
