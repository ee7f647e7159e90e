"""Whatever happens, in whatever order, a call that is answered as busy has had no effect."""

from collections import Counter
from itertools import count
from random import Random

from twisted.internet.defer import Deferred

from twisted_mcp import Call, ProtocolError, Toolset

from ...support.wire import Wire
from ..case import ASKABLE, BUSY, RATE_LIMITED, accept
from ..paced import PacedCase

TOOLS = ["quick", "slow", "threaded", "refusing", "asking", "wrapped", "job"]
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
LIMITS = {"maxPendingBytes": 400_000, "maxLineBytes": 200_000, "maxConcurrent": 4, "maxQueued": 4}


class RandomOrders(PacedCase):
    def test_no_call_that_is_answered_as_busy_has_had_any_effect(self):
        seen = sum((self.play(Random(seed), seed) for seed in range(40)), Counter())
        # Or the sequences would show nothing.
        self.assertGreater(min(seen["busy"], seen["may have run"], seen["result"]), 50, seen)

    def toolset(self, effects, waiting):
        tools, inner = Toolset(), Toolset()

        def quick(tag: str, data: str) -> None:
            effects.append(tag)

        def slow(tag: str, data: str) -> Deferred[None]:
            effects.append(tag)
            waiting.append(Deferred())
            return waiting[-1]

        def refusing(tag: str, data: str) -> None:
            effects.append(tag)
            raise ProtocolError(RATE_LIMITED if data else BUSY, "a service that it uses is busy")

        async def asking(tag: str, data: str, call: Call) -> None:
            effects.append(tag)
            await call.ask("Well?", str)
            await slow(f"{tag} answered", data)

        def note(call, arguments, proceed):
            effects.append(f"{arguments['tag']} wrapped")
            return proceed()

        for function in (quick, slow, refusing, asking):
            tools.tool(function)
        tools.tool(quick, name="threaded", blocking=True)
        tools.tool(slow, name="job", task="optional")
        inner.tool(slow, name="wrapped")
        tools.mount(inner, transform=lambda entry: entry.wrapped(note))
        return tools

    def play(self, random, seed):
        effects, waiting, wires, sent, replies, tags = [], [], [], {}, [], map(str, count())
        self.peers = []
        self.serve(self.toolset(effects, waiting), **LIMITS, maxTasks=3, drainTimeout=2)

        def connect():
            revision = random.choice(["2026-07-28", "2025-11-25"])
            wires.append(Wire(self.server, revision, ASKABLE | random.choice([{}, TASKS])))

        def arguments():
            return {"tag": next(tags), "data": "x" * random.choice([0, 2000, 150_000])}

        def post():
            given = arguments()
            sent[self.begin(random.choice(TOOLS), **given)] = given["tag"]

        def call():
            wire, params = random.choice(wires), {"name": random.choice(TOOLS)}
            params["arguments"] = arguments()
            sent[wire, wire.start("tools/call", **params)] = params["arguments"]["tag"], params

        def read(wire):
            for message in wire.read():
                if message.get("method") == "elicitation/create":
                    wire.answer(message, accept(value="yes"))
                elif "method" not in message and (wire, message.get("id")) in sent:
                    tag, params = sent[wire, message["id"]]
                    replies.append((tag, message))
                    if "inputRequests" in (result := message.get("result", {})):
                        answers = dict.fromkeys(result["inputRequests"], accept(value="yes"))
                        more = {"inputResponses": answers, "requestState": result["requestState"]}
                        id = wire.start("tools/call", **params, **more)
                        sent[wire, id] = f"{tag} answered", params

        def finish():
            if waiting and not (work := waiting.pop(random.randrange(len(waiting)))).called:
                work.callback(None)

        for _ in range(3):
            connect()
        moves = [*[call] * 3, post, finish, self.tick, lambda: read(random.choice(wires))]
        moves.append(lambda: self.clock.pump([1] * random.choice([0, 0, 12])))
        for _ in range(80):
            random.choice(moves)()
        self.service.stopService()
        self.server.close()
        for _ in range(10):
            call()
            for wire in wires:
                read(wire)
            self.tick(1)
        replies += [(sent[each], each.reply) for each in self.peers if each.reply]

        seen = Counter()
        for tag, reply in replies:
            error = reply.get("error", {"code": None, "message": ""})
            if error["code"] in (BUSY, RATE_LIMITED):
                self.assertFalse({tag, f"{tag} wrapped"} & set(effects), (seed, reply))
                seen["busy"] += 1
            seen["may have run"] += "may have run" in error["message"]
            seen["result"] += "result" in reply
        self.assertEqual(len(effects), len(set(effects)), seed)
        return seen
