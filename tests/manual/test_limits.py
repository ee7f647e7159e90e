"""Each limit in the manual's table: its default, and what happens just under it and just over."""

import re

import attrs
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from twisted_mcp import Call, Server, Toolset
from twisted_mcp._twistd.options import Options

from ..support.programs import ROOT
from ..support.wire import Wire, callLine

BUSY = -31001
FOLLOWS_TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class Documented(SynchronousTestCase):
    def test_the_manual_gives_every_setting_and_every_default(self):
        rows = re.findall(
            r"^\| `(\w+)` \| ([\d,]+)( MiB)?", (ROOT / "docs/reference/limits.md").read_text(), re.M
        )
        stated = {name: int(n.replace(",", "")) * (2**20 if unit else 1) for name, n, unit in rows}
        fields = [field for field in attrs.fields(Server) if field.kw_only]
        limits = {each.name: each.default for each in fields if type(each.default) in (int, float)}
        self.assertEqual(stated, limits)
        others = (ROOT / "docs/reference/settings.md").read_text()
        for name in {field.name for field in fields} - limits.keys():
            self.assertIn(f"`{name}`", others)

    def test_every_limit_has_a_flag_of_the_same_words(self):
        for name in re.findall(
            r"^\| `(\w+)` \|", (ROOT / "docs/reference/limits.md").read_text(), re.M
        ):
            flag = re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", name)
            options = Options()
            options.parseOptions(["--toolset", "any", "--listen", "0", f"--{flag}", "7"])
            self.assertEqual(options.settings(), {name: 7})


class Edges(SynchronousTestCase):
    """Those of HTTP, of threads and of time are with the tests of their features."""

    def setUp(self):
        self.tools, self.started = Toolset(), []

        @self.tools.tool
        def wait(text: str = "") -> Deferred[None]:
            self.started.append(Deferred())
            return self.started[-1]

        @self.tools.tool
        async def interrogate(rounds: int, call: Call) -> None:
            for number in range(rounds):
                await call.ask(f"Question {number}?")

        self.tools.tool(wait, name="job", task="optional")

    def assertRefuses(self, wire, setting, code=BUSY):
        [error] = [message["error"] for message in wire.read() if "error" in message]
        self.assertEqual(error["code"], code)
        self.assertIn(setting, error["message"])

    def assertAllows(self, wire):
        self.assertEqual([message for message in wire.read() if "error" in message], [])

    def test_max_line_bytes(self):
        wire = Wire(self.tools, maxLineBytes=len(callLine(1, "wait")) - 1)
        wire.write(callLine(1, "wait"))
        self.assertAllows(wire)
        wire.write(callLine(10, "wait"))
        self.assertRefuses(wire, "maxLineBytes", -32600)

    def test_max_concurrent_and_max_per_client(self):
        server = Server(self.tools, reactor=Clock(), maxConcurrent=5, maxPerClient=3)
        for wire, running in ((Wire(server), 3), (Wire(server), 5)):
            for _ in range(4):
                wire.startCall("wait")
            self.assertEqual(len(self.started), running)
            self.assertAllows(wire)

    def test_max_queued(self):
        wire = Wire(self.tools, maxConcurrent=1, maxQueued=3)
        for _ in range(4):
            wire.startCall("wait")
        self.assertAllows(wire)
        wire.startCall("wait")
        self.assertRefuses(wire, "maxQueued")

    def test_max_pending_bytes_of_which_one_clients_requests_have_a_quarter(self):
        wire = Wire(self.tools, maxPendingBytes=400_000)
        for _ in range(12):
            wire.startCall("wait", text="x" * 10_000)
        self.assertEqual(len(self.started), 10)
        self.assertAllows(wire)

    def test_max_connections(self):
        server = Server(self.tools, reactor=Clock(), maxConnections=2)
        for _ in range(2):
            (wire := Wire(server)).startCall("wait")
            self.assertAllows(wire)
        self.assertRefuses(Wire(server), "maxConnections")

    def test_max_subscriptions_of_which_a_client_leaves_a_quarter(self):
        server = Server(self.tools, reactor=Clock(), maxSubscriptions=8)
        for wire, allowed in ((Wire(server), 6), (Wire(server), 2)):
            for _ in range(allowed):
                wire.start("subscriptions/listen", notifications={})
            self.assertAllows(wire)
            wire.start("subscriptions/listen", notifications={})
            self.assertRefuses(wire, "maxSubscriptions")

    def test_uris_in_a_subscription(self):
        wire = Wire(self.tools)
        for uris, allowed in [
            ([f"a:{number}" for number in range(1000)], True),
            ([f"a:{number}" for number in range(1001)], False),
            (["a" * 8192], True),
            (["a" * 8193], False),
        ]:
            wire.start("subscriptions/listen", notifications={"resourceSubscriptions": uris})
            self.assertAllows(wire) if allowed else self.assertRefuses(wire, "at most", -32602)

    def test_max_tasks(self):
        wire = Wire(self.tools, capabilities=FOLLOWS_TASKS, maxTasks=2)
        for _ in range(2):
            wire.startCall("job")
        self.assertAllows(wire)
        wire.startCall("job")
        self.assertRefuses(wire, "maxTasks")

    def test_max_task_bytes(self):
        wire = Wire(self.tools, capabilities=FOLLOWS_TASKS, maxTaskBytes=100_000)
        wire.startCall("job", text="x" * 99_000)
        self.assertAllows(wire)
        wire.startCall("job", text="x" * 100_000)
        self.assertRefuses(wire, "maxTaskBytes", -32602)

    def test_max_rounds(self):
        wire = Wire(self.tools, "2025-11-25", {"elicitation": {}}, maxRounds=3)
        for rounds in (3, 4):
            wire.startCall("interrogate", rounds=rounds)
            for _ in range(3):
                [question] = wire.read()
                wire.answer(question, {"action": "accept", "content": {"value": True}})
            self.assertAllows(wire) if rounds == 3 else self.assertRefuses(
                wire, "maxRounds", -32603
            )

    def test_page_size(self):
        self.assertNotIn("nextCursor", Wire(self.tools, pageSize=3).result("tools/list"))
        self.assertIn("nextCursor", Wire(self.tools, pageSize=2).result("tools/list"))

    def test_messages_in_a_batch(self):
        wire = Wire(self.tools, "2025-03-26")
        pings = [{"jsonrpc": "2.0", "id": f"p{number}", "method": "ping"} for number in range(101)]
        wire.send(pings[:100])
        self.assertEqual(list(map(len, wire.read())), [100])
        wire.send(pings)
        self.assertRefuses(wire, "at most 100", -32600)


class About(SynchronousTestCase):
    def test_a_title_is_in_the_introduction_of_either_era_and_in_no_other_result(self):
        settings = {"name": "shop", "version": "2", "about": {"title": "The shop"}}
        whole = {"name": "shop", "version": "2", "title": "The shop"}
        self.assertEqual(Wire(Toolset(), "2025-11-25", **settings).initialized["serverInfo"], whole)
        wire = Wire(Toolset(), **settings)
        self.assertEqual(list(wire.result("server/discover")["_meta"].values()), [whole])
        self.assertNotIn("title", str(wire.result("tools/list")))
