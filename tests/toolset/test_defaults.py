"""Options for a whole toolset, and for a mount."""

import asyncio

from twisted.internet.defer import Deferred
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import Caller, ProtocolError, Toolset
from twisted_mcp._toolset.toolset import registryOf
from twisted_mcp.testing import connect


class Scopes(SynchronousTestCase):
    def test_those_of_toolsets_mounts_and_entries_add_up(self):
        class Inner:
            tools = Toolset(scopes=["inner"])

            @tools.tool(scopes=["own"])
            def early(self) -> None: ...

        inner, outer = Inner().tools, Toolset(scopes="outer")
        outer.mount(inner, "x", scopes=["mount"])
        inner.tool(lambda: None, name="late", scopes=["own"])
        needed = {"own", "inner", "mount", "outer"}
        for lacking in needed:
            client = connect(outer, caller=Caller("ann", needed - {lacking}))
            for name in ("x_early", "x_late"):
                error = self.failureResultOf(client.call(name), ProtocolError).value
                self.assertEqual(set(error.data["scopes"]), needed)
        self.successResultOf(connect(outer, caller=Caller("ann", needed)).call("x_late"))
        self.successResultOf(connect(inner, caller=Caller("ann", "own inner")).call("late"))

    def test_a_resource_behind_a_guard_is_not_for_a_shared_cache(self):
        inner, outer = Toolset(), Toolset()
        inner.resource("a:b", name="b", ttl=5, cacheScope="public")(lambda: "text")
        outer.mount(inner, scopes=["read"])
        reads = [connect(each).request("resources/read", {"uri": "a:b"}) for each in (inner, outer)]
        scopes = [self.successResultOf(each)["cacheScope"] for each in reads]
        self.assertEqual(scopes, ["public", "private"])


class Running(SynchronousTestCase):
    def test_a_timeout_is_the_default_and_a_handler_may_have_another_or_none(self):
        tools = Toolset(timeout=5)
        for name, options in {"a": {}, "b": {"timeout": 9}, "c": {"timeout": None}}.items():
            tools.tool(lambda: Deferred(), name=name, **options)
        client, ended = connect(tools), []
        for name in "abc":
            client.call(name).addErrback(lambda _: ended.append(client.clock.seconds()))
        client.clock.pump([1] * 100)
        self.assertEqual(ended, [5, 9])
        self.assertRaises(ValueError, Toolset, timeout=0)

    def test_where_a_handler_runs(self):
        def plain(): ...
        async def coroutine(): ...

        both = {"blocking": True, "asyncio": True}
        for defaults, function, options, expected in [
            (both, plain, {}, (True, False)),
            (both, coroutine, {}, (False, True)),
            (both, plain, {"blocking": False}, (False, False)),
            ({"blocking": True}, coroutine, {"asyncio": True}, (False, True)),
            ({"asyncio": True}, plain, {"blocking": True}, (True, False)),
        ]:
            tools = Toolset(**defaults)
            tools.startup(tools.tool(function, **options), **options)
            places = {(each.blocking, each.asyncio) for each in registryOf(tools).handlers()}
            self.assertEqual(places, {expected})

    def test_a_mounted_toolset_keeps_its_own(self):
        inner, outer = Toolset(), Toolset(asyncio=True)
        outer.mount(inner)
        inner.tool(lambda: asyncio.sleep(1), name="nap")
        self.assertIn("asyncio=True", str(self.failureResultOf(connect(outer).call("nap")).value))
