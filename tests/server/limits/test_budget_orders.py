"""Whatever clients do, in whatever order, all that was charged is given back."""

from random import Random

from twisted.internet.defer import Deferred

from twisted_mcp import Call, Toolset

from ...http.memory import HTTPCase
from ...support.leftovers import NOTHING, heldBy
from ...support.wire import Wire, callLine

LIMIT, LARGEST = 400_000, 150_000
ABLE = {"elicitation": {}}


class RandomOrders(HTTPCase):
    def test_the_budget_is_kept_and_returns_to_zero(self):
        peaks = [self.play(Random(seed), seed) for seed in range(60)]
        # Or the sequences would show nothing of a budget that is full.
        self.assertGreater(sum(peak > LIMIT for peak in peaks), 20)

    def toolset(self, waiting):
        tools = Toolset()

        def wait():
            waiting.append(Deferred())
            return waiting[-1]

        tools.tool(lambda data="": wait(), name="plain", task="optional")
        tools.tool(lambda data="": wait().addErrback(lambda _: wait()), name="stubborn")
        tools.tool(lambda data="": wait(), name="timed", timeout=5)
        tools.tool(lambda data="": data, name="threaded", blocking=True)

        @tools.tool
        async def asking(call: Call, data: str = "") -> str:
            call.progress(1, message=data)
            return await call.ask("Well?", str)

        return tools

    def play(self, random, seed):
        waiting, wires, connections, peak = [], [], [], 0
        limits = {"maxPendingBytes": LIMIT, "maxConcurrent": 8, "maxQueued": 16, "maxThreads": 1}
        limits["maxLineBytes"] = LARGEST + 1000
        self.serve(self.toolset(waiting), **limits, requestTimeout=10, taskLifetime=100)
        clients = [each for n in range(3) for each in self.eras(host=f"127.0.0.{n + 1}")]

        def data():
            return "x" * random.choice([0, 100, 20_000, 70_000, LARGEST])

        def tool():
            return random.choice(["plain", "plain", "stubborn", "timed", "threaded", "asking"])

        def connect():
            tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
            revision = random.choice(["2026-07-28", "2025-11-25", "2025-03-26"])
            wire = Wire(self.server, capabilities=random.choice([ABLE, tasks]))
            if revision != wire.revision:
                wire.revision = revision
                wire.start("initialize", protocolVersion=revision, capabilities=ABLE)
            wires.append(wire)

        def post():
            client, cut = random.choice(clients), random.choice([None, None, -1, 30_000])
            params = {"name": tool(), "arguments": {"data": data()}, "_meta": {"progressToken": 1}}
            connections.append(connection := client.connect())
            connection.socket.stalled = random.random() < 0.5
            connection.write(client.formatRequest("tools/call", params)[:cut])

        def answer(wire):
            for message in wire.read():
                if "method" in message and "id" in message:
                    wire.answer(message, {"action": "accept", "content": {"value": data()}})

        def batch(wire):
            params = [{"name": tool(), "arguments": {"data": "x" * 9000}} for _ in range(3)]
            call = {"jsonrpc": "2.0", "method": "tools/call"}
            wire.send([call | {"id": random.random().hex(), "params": each} for each in params])

        def finish(deferreds):
            for deferred in deferreds:
                waiting.remove(deferred)
                if not deferred.called:
                    deferred.callback(data())

        onWires = [
            *[lambda wire: wire.startCall(tool(), data=data())] * 6,
            lambda wire: wire.cancel(random.randrange(8)),
            lambda wire: wire.write(callLine("cut", tool(), data=data())[:-1]),
            lambda wire: wire.write(b"\n"),
            lambda wire: wire.start("resources/subscribe", uri=f"note://{random.random():0>8000}"),
            lambda wire: wire.transport.producer and wire.transport.producer.resumeProducing(),
            lambda wire: setattr(wire.transport, "stalled", True),
            *(answer, batch, Wire.disconnect),
        ]
        others = [
            *(connect, post, post, post),
            *[lambda: finish(random.sample(waiting, min(len(waiting), 3)))] * 2,
            lambda: connections and random.choice(connections).disconnect(),
            lambda: self.clock.advance(random.choice([0, 1, 6, 70])),
        ]
        for _ in range(120):
            live = [each for each in wires if not each.transport.disconnected]
            reading = [each for each in live if each.transport.producerState == "producing"]
            if reading and random.random() < 0.6:
                random.choice(onWires)(random.choice(reading))
            else:
                random.choice(others)()
            # Here a line comes in one read, which a connection keeps while it waits.
            paused = sum(each.transport.producerState == "paused" for each in live)
            peak = max(peak, heldBy(self.server)["bytes"] - paused * LARGEST)
        # Three pools of half the limit, each with its two reserves, and what has overdrawn them.
        self.assertLess(peak, 3 * 1.75 * LIMIT / 2 + 5 * LARGEST, seed)

        for each in (*wires, *connections):
            each.disconnect()
        for client in clients:
            client.send("DELETE").disconnect()
        while waiting:
            finish(list(waiting))
        self.wait(620, step=20)
        self.assertEqual(heldBy(self.server), NOTHING, seed)
        self.assertNotIn("Failure", self.logText(), seed)
        self.logged.clear()
        return peak
