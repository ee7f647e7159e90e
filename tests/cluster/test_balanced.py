"""Three processes behind a round-robin nginx, with Redis, driven by the official client."""

import asyncio
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Literal

import pytest
from mcp import Client, MCPError, Method, types
from mcp.client import ClientExtension, ResultClaim
from pydantic import BaseModel, ConfigDict

from ..support.loops import runAsyncio
from ..support.nginx import nginx
from ..support.programs import waitFor
from ..support.redis import Redis
from ..support.wire import textOf
from .nodes import BUSY, Gate, Node, accept

pytestmark = pytest.mark.filterwarnings("ignore:.*2026-07-28")


class Anything(BaseModel):
    model_config = ConfigDict(extra="allow")


class Handle(types.Result):
    result_type: Literal["task"]
    task_id: str


class Tasks(ClientExtension):
    """The official client has no Tasks. With this, `call_tool` gives a task's id as its text."""

    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        async def resolve(handle, context):
            return types.CallToolResult(content=[types.TextContent(text=handle.task_id)])

        return [ResultClaim(result_type="task", model=Handle, resolve=resolve)]


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(tmp_path, persistent=True))
        nodes = [
            stack.enter_context(
                Node(tmp_path, "--redis", redis.url, "--allow-unauthenticated", traced=True)
            )
            for _ in range(3)
        ]
        port = stack.enter_context(nginx(tmp_path, [node.ready().port for node in nodes]))
        byPid = {node.pid: node for node in nodes}
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}/mcp", redis=redis, nodes=byPid)
        assert not any("Traceback" in node.log for node in nodes)


def receiverOf(cluster, text):
    [pid] = [pid for pid, node in cluster.nodes.items() if f'"{text}"' in node.trace.read_text()]
    return pid


async def call(client, name, /, **arguments):
    return (await client.call_tool(name, arguments)).content[0].text


async def questionsCross(cluster, mode):
    askers = []

    async def answer(context, params):
        askers.append(int(params.message))
        return types.ElicitResult(**accept(f"{mode}-{len(askers)}"))

    async with Client(cluster.url, mode=mode, elicitation_callback=answer) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        words = [(await call(client, "ask")).split()[0] for _ in range(4)]
    assert words == [f"{mode}-{number}" for number in range(1, 5)]
    # The client's other requests take turns too, so now and then an answer does go home.
    pairs = [(asker, receiverOf(cluster, word)) for asker, word in zip(askers, words, strict=True)]
    assert sum(asker != receiver for asker, receiver in pairs) >= 2, pairs


async def noticesCross(cluster, client, heard):
    """Every process sends one, so two of them come from other processes than the stream's."""
    senders = set()
    for _ in range(9):
        senders.add(int(await call(client, "touch", name="news")))
        assert await heard() == "note://news"
    assert senders == set(cluster.nodes)


async def handshakeNoticesCross(cluster):
    uris = asyncio.Queue()

    async def received(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            uris.put_nowait(str(message.params.uri))

    async with Client(cluster.url, mode="legacy", message_handler=received) as client:
        await client.subscribe_resource("note://news")
        await noticesCross(cluster, client, uris.get)


async def statelessNoticesCross(cluster):
    async def heard():
        return (await anext(subscription)).uri

    async with (
        Client(cluster.url, mode="auto") as client,
        client.listen(resource_subscriptions=["note://news"]) as subscription,
    ):
        await noticesCross(cluster, client, heard)


async def tasks(client, verb, id, **params):
    method = Method(f"tasks/{verb}", Anything, Anything, name_param="taskId")
    while True:
        try:
            return (await client.request(method, Anything(taskId=id, **params))).model_dump()
        except MCPError as error:
            # Never "no such task".
            assert error.code == BUSY
            await asyncio.sleep(0.1)


async def settled(client, id):
    while (task := await tasks(client, "get", id))["status"] == "working":
        await asyncio.sleep(0.1)
    return task


async def tasksSurvive(cluster, folder):
    async def never(context, params):
        raise AssertionError("a task's questions are not put to the callback")

    async with Client(cluster.url, extensions=[Tasks()], elicitation_callback=never) as client:
        passed = Gate(folder, "passed")
        passed.open()
        finished = [await settled(client, await call(client, "hold", gate=passed.name))]
        finished.append(await settled(client, await call(client, "ask")))

        running = []
        for number, tool in enumerate(["hold"] * 6 + ["repeatable"] * 6):
            gate = Gate(folder, f"gate{number}")
            id = await call(client, tool, gate=gate.name)
            [runner] = waitFor(gate.runners)
            running.append((id, tool, gate, runner))
        assert len({(tool, runner) for _, tool, _, runner in running}) == 6

        victim = cluster.nodes.pop(running[0][3])
        victim.kill()
        cluster.redis.kill()
        for _, _, gate, _ in running:
            gate.open()
        async with Client(cluster.url, mode="legacy") as ordinary:
            assert int(await call(ordinary, "pid")) in cluster.nodes
        cluster.redis.start()

        assert [await tasks(client, "get", task["taskId"]) for task in finished] == finished
        ended = await asyncio.gather(*(settled(client, each[0]) for each in running))
        for task, (_, tool, gate, runner) in zip(ended, running, strict=True):
            if runner != victim.pid:
                assert (textOf(task["result"]), gate.runners()) == (str(runner), {runner})
            elif tool == "repeatable":
                heir = int(textOf(task["result"]))
                assert heir in cluster.nodes and gate.runners() == {runner, heir}
            else:
                assert "the process that ran it stopped" in task["error"]["message"]
        id = finished[1]["taskId"]
        await tasks(client, "update", id, inputResponses={"word": accept("late")})
        assert textOf((await settled(client, id))["result"]).startswith("late ")


def test_three_processes_share_questions_notices_and_tasks_through_crashes(cluster, tmp_path):
    for mode in "legacy", "auto":
        runAsyncio(questionsCross(cluster, mode))
    runAsyncio(handshakeNoticesCross(cluster))
    runAsyncio(statelessNoticesCross(cluster))
    runAsyncio(tasksSurvive(cluster, tmp_path))
    runAsyncio(handshakeNoticesCross(cluster))
    runAsyncio(statelessNoticesCross(cluster))
