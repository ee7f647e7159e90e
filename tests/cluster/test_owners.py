"""A gateway of several processes: whichever a caller reaches, it finds its one child."""

import json
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from ..gateway.support import isRunning
from ..metrics.scraping import get, scrape
from ..support.programs import freePort, isListening, waitFor
from ..support.redis import Redis
from ..support.wire import textOf
from .hosts import Host, SessionHost
from .nodes import BUSY, Gate, Node

CHILD = [sys.executable, "-S", str(Path(__file__).with_name("child.py"))]
SERVERS = {
    "new": {"command": CHILD[0], "args": [*CHILD[1:], "2026-07-28", "new"]},
    "old": {"command": CHILD[0], "args": [*CHILD[1:], "2025-11-25", "old"]},
    "all": {"command": CHILD[0], "args": [*CHILD[1:], "2026-07-28", "all"], "shared": True},
}
UPDATED, CHANGED = "notifications/resources/updated", "notifications/tools/list_changed"
# What the manual says that a user of Redis needs.
MANUAL = (Path(__file__).parents[2] / "docs/reference/redis.md").read_text()
RIGHTS = MANUAL.partition("ACL SETUSER mcp on >PASSWORD ")[2].partition("\n")[0].split()
TOKENS = [f"token-0123456789-{number:03}" for number in range(100)]
_tokens = iter(TOKENS)


def nextOf(stream, method):
    while (message := stream.next())["method"] != method:
        pass
    return message["params"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Two processes that take tokens, two that take none, and the means to start more."""
    folder = tmp_path_factory.mktemp("owners")
    (servers := folder / "servers.json").write_text(json.dumps({"mcpServers": SERVERS}))
    (tokens := folder / "tokens.txt").write_text("".join(f"{it} {it[-3:]}\n" for it in TOKENS))
    with ExitStack() as stack:
        user = "--user", "mcp", "on", ">password", *RIGHTS
        redis = stack.enter_context(Redis(folder, *user))
        url = redis.url.replace("//", "//mcp:password@")

        def start(*flags, database=0, token=TOKENS[-1]):
            flags += "--upstreams", servers, "--redis", f"{url}/{database}"
            flags += ("--token-file", tokens) if token else ()
            nodes.append(stack.enter_context(Node(folder, *flags, token=token)))
            return nodes[-1]

        nodes = []
        audits = [folder / f"audit{number}" for number in range(2)]
        metrics = [freePort(), freePort()]
        pair = [
            start("--audit-log", audit, "--metrics", port)
            for audit, port in zip(audits, metrics, strict=True)
        ]
        open = [start(database=1, token=None) for _ in range(2)]
        for node in nodes:
            node.ready()
        yield SimpleNamespace(
            pair=pair, open=open, start=start, redis=redis, audits=audits, metrics=metrics
        )
        assert not any("Traceback" in node.log for node in nodes)


@pytest.fixture(params=["stateless", "session", "session with no token"])
def caller(request, team):
    """A new caller, a stranger of the same kind, and their two processes."""
    kind = Host if request.param == "stateless" else SessionHost
    hasToken = "no token" not in request.param
    nodes = team.pair if hasToken else team.open
    return *(kind(nodes[0], next(_tokens) if hasToken else None) for _ in range(2)), *nodes


@pytest.fixture
def host():
    return Host(None, next(_tokens))


@pytest.mark.parametrize("kind", [Host, SessionHost])
def test_a_call_counts_once_at_the_process_that_has_its_child(team, kind):
    def counted():
        return [Counter(scrape(port).calls) for port in team.metrics]

    (owner, other), before = team.pair, counted()
    host = kind(owner, next(_tokens))
    host.call(owner, "new_pid"), host.call(other, "new_pid")
    host.converse([other, owner, other], "new_ask")
    more = [now - then for now, then in zip(counted(), before, strict=True)]
    assert more == [{"new_pid ok": 2, "new_ask ok": 1}, {}]


def test_every_kind_of_request_finds_the_one_child(caller):
    host, stranger, owner, other = caller
    for key in ("new", "old"):
        pid = host.call(owner, f"{key}_pid")
        host.call(other, f"{key}_grow", text="grown")
        link = host.result(other, "tools/call", name=f"{key}_link")["content"][0]["uri"]
        for node in (other, owner):
            added = {f"tools {key}_grown", f"prompts {key}_grown", f"resources {key}://grown"}
            waitFor(partial(host.lists, node, added))
            assert not added & stranger.listed(node)
            for name in (f"{key}_pid", f"{key}_grown"):
                assert host.call(node, name) == pid
                [message] = host.result(node, "prompts/get", name=name)["messages"]
                assert message["content"]["text"] == pid
            for uri in (f"{key}://pid", f"{key}://a/b", f"{key}://grown", f"{key}://else", link):
                assert host.result(node, "resources/read", uri=uri)["contents"][0]["text"] == pid
            for reference in (
                {"type": "ref/prompt", "name": f"{key}_pid"},
                {"type": "ref/prompt", "name": f"{key}_grown"},
                {"type": "ref/resource", "uri": f"{key}://a/{{b}}"},
            ):
                argument = {"name": "b", "value": ""}
                found = host.result(node, "completion/complete", ref=reference, argument=argument)
                assert found["completion"]["values"] == [pid]
    assert "unknown" in stranger.reply(other, "tools/call", name="old_grown")["error"]["message"]
    assert stranger.call(other, "old_pid") != pid
    missing = [host.reply(it, "resources/read", uri="no://such")["error"] for it in (owner, other)]
    assert missing[0] == missing[1]


def test_first_calls_that_reach_both_at_once_start_one_child(team):
    hosts = [Host(None, next(_tokens)) for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        calls = [[pool.submit(it.call, node, "old_pid") for node in team.pair * 2] for it in hosts]
        pids = [{each.result() for each in own} for own in calls]
    assert [len(each) for each in pids] == [1, 1, 1]
    assert len(set.union(*pids)) == 3


def test_stateless_requests_of_this_machine_and_a_shared_entry_have_one_child_each(team, host):
    local, another = Host(None, None), Host(None, next(_tokens))
    assert len({local.call(node, "old_pid") for node in team.open}) == 1
    assert len({it.call(node, "all_pid") for it in (host, another) for node in team.pair}) == 1


def test_questions_and_answers_cross(caller):
    host, _, owner, other = caller
    for key in ("new", "old"):
        pid = host.call(owner, f"{key}_pid")
        for nodes in ([other, owner, other], [owner, other, other]):
            assert host.converse(nodes, f"{key}_ask") == f"one two {pid}"


def test_progress_logs_and_cancellation_cross(caller, tmp_path):
    (host, _, owner, other), gate = caller, Gate(tmp_path)
    pid = host.call(owner, "old_pid")
    stream = host.hold(other, gate)
    assert stream.next()["params"] == {"level": "error", "data": pid}
    host.cancel(owner, stream)
    waitFor(gate.wasCancelled)


def test_a_subscription_hears_its_own_child_and_no_other(caller):
    host, stranger, owner, other = caller
    host.call(owner, "old_pid")
    own, strangers = host.listen(other, "old://pid"), stranger.listen(owner, "old://pid")
    host.call(owner, "old_touch", text="old://pid")
    assert own.next()["params"]["uri"] == "old://pid"
    stranger.call(other, "old_grow", text="grown")
    assert strangers.next()["method"] == CHANGED
    stranger.call(other, "old_touch", text="old://pid")
    assert nextOf(strangers, UPDATED)["uri"] == "old://pid"
    host.call(owner, "old_grow", text="grown")
    assert own.next()["method"] == CHANGED


@pytest.mark.parametrize("key", ["new", "all"])
def test_a_task_is_found_by_either_process_and_only_by_its_caller(team, host, key):
    pid = host.call(team.pair[0], f"{key}_pid")
    id = host.result(team.pair[1], "tools/call", name=f"{key}_job")["taskId"]
    for node in team.pair:
        assert textOf(host.result(node, "tasks/get", taskId=id)["result"]) == pid
        for method, more in [("tasks/update", {"inputResponses": {}}), ("tasks/cancel", {})]:
            assert host.result(node, method, taskId=id, **more)["_meta"]["pid"] == pid
        refused = Host(None, TOKENS[-1]).reply(node, "tasks/get", taskId=id)
        assert "no such task" in refused["error"]["message"]


def test_large_arguments_and_results_cross_whole(team, host):
    host.call(team.pair[0], "old_pid")
    text = '"é\n\N{SNOWMAN}' * 200_000
    assert host.call(team.pair[1], "old_echo", text=text) == text


def test_a_passed_call_has_its_headers_checked_and_is_logged_once(team, host):
    host.call(team.pair[0], "old_pid")
    unmirrored = host.reply(team.pair[1], "tools/call", name="old_pid", arguments={"zone": "a"})
    assert "Mcp-Param-Zone is missing" in unmirrored["error"]["message"]
    host.call(team.pair[1], "old_echo")
    # A process writes a call's line after its reply, but before it reads anything more.
    for node in team.pair:
        get(node.port, "/health")
    lines = [[json.loads(it) for it in each.read_text().splitlines()] for each in team.audits]
    assert [[it["caller"] for it in each].count(host.token[-3:]) for each in lines] == [1, 2]


def test_deleting_a_session_anywhere_ends_its_child(team):
    owner, other = team.open
    host = SessionHost(owner, None)
    pid = host.call(owner, "old_pid")
    assert host.call(other, "old_pid") == pid
    host.session.delete(other)
    waitFor(lambda: not isRunning(pid))


def test_when_the_owner_dies_its_calls_say_so_and_the_next_gets_a_new_child(team, tmp_path):
    doomed, other = team.start().ready(), team.pair[0]
    hosts = Host(None, next(_tokens)), SessionHost(other, next(_tokens))
    pids = [host.call(doomed, "old_pid") for host in hosts]
    listening = hosts[0].listen(other, "old://pid")
    held = hosts[0].hold(other, gate := Gate(tmp_path))
    asking = hosts[1].send(other, "tools/call", name="old_ask")
    assert asking.next()["method"] == "elicitation/create"
    doomed.kill()
    assert hosts[0].call(other, "old_pid") not in pids
    for stream in (held, asking):
        error = stream.last()["error"]
        assert error["code"] != BUSY and "may have run" in error["message"]
    assert gate.runners() == {int(pids[0])}
    # One notice is for what it may have missed.
    nextOf(listening, UPDATED)
    hosts[0].call(team.pair[1], "old_touch", text="old://pid")
    nextOf(listening, UPDATED)


def test_a_call_ends_with_the_process_that_its_client_reached(team, host, tmp_path):
    owner, doomed = team.pair[0], team.start().ready()
    pid = host.call(owner, "old_pid")
    host.hold(doomed, gate := Gate(tmp_path))
    doomed.kill()
    waitFor(gate.wasCancelled)
    assert host.call(owner, "old_pid") == pid


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="it needs POSIX's signals")
def test_an_owner_that_was_only_stalled_runs_nothing_and_ends_its_child(team, host, tmp_path):
    stalled, gate = team.start().ready(), Gate(tmp_path)
    pid = host.call(stalled, "old_pid")
    gate.open()
    stalled.process.send_signal(signal.SIGSTOP)
    successor = host.call(team.pair[0], "old_hold", gate=gate.name)
    stalled.process.send_signal(signal.SIGCONT)
    waitFor(lambda: not isRunning(pid))
    assert host.call(stalled, "old_pid") == successor != pid
    assert gate.runners() == {int(successor)}
    stalled.kill()


def test_a_clean_stop_hands_over_each_caller_once_its_calls_have_ended(team, tmp_path):
    leaving, other = team.start().ready(), team.pair[0]
    idle, near, far = hosts = [Host(None, next(_tokens)) for _ in range(3)]
    pids = [host.call(leaving, "old_pid") for host in hosts]
    listening = idle.listen(other, "old://pid")
    gates = Gate(tmp_path, "near"), Gate(tmp_path, "far")
    held = near.hold(leaving, gates[0]), far.hold(other, gates[1])
    leaving.process.terminate()
    # It is told that it may have missed something.
    nextOf(listening, UPDATED)
    assert not isRunning(pids[0])
    successor = idle.call(other, "old_touch", text="old://pid")
    nextOf(listening, UPDATED)
    assert [host.call(other, "old_pid") for host in (near, far)] == pids[1:]
    before = int(team.redis.command("HLEN", "twisted_mcp:owners:process"))
    for gate, stream, pid in zip(gates, held, pids[1:], strict=True):
        gate.open()
        assert textOf(stream.last()["result"]) == pid
    leaving.process.wait(60)
    assert int(team.redis.command("HLEN", "twisted_mcp:owners:process")) <= before - 2
    assert not any(map(isRunning, pids))
    assert idle.call(other, "old_pid") == successor
    assert far.call(other, "old_pid") not in pids


def test_a_call_that_comes_during_the_last_hand_over_gets_a_new_child(team, host, tmp_path):
    leaving, other = team.start().ready(), team.pair[0]
    pid, slow = host.call(leaving, "old_pid"), host.call(leaving, "new_pid")
    held = host.hold(other, gate := Gate(tmp_path))
    # It will not end when it is asked to, so the hand-over takes a while.
    os.kill(int(slow), signal.SIGSTOP)
    leaving.process.terminate()
    waitFor(lambda: not isListening(leaving.port))
    gate.open()
    assert textOf(held.last()["result"]) == pid
    waitFor(lambda: not isRunning(pid))
    assert host.call(other, "old_pid") != pid


def test_while_redis_is_away_nothing_is_split_and_afterwards_nothing_is_lost(team, host, tmp_path):
    owner, other = team.pair
    pid = host.call(owner, "old_pid")
    held = host.hold(other, gate := Gate(tmp_path))
    team.redis.kill()
    for node in team.pair:
        for method, params in [
            ("tools/call", {"name": "old_pid"}),
            ("tools/call", {"name": "all_pid"}),
            ("tools/list", {}),
            ("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["old://pid"]}}),
        ]:
            error = host.reply(node, method, **params)["error"]
            assert (error["code"], error["message"][:20]) == (BUSY, "Redis is unavailable")
        assert host.call(node, "pid") == str(node.pid)
        assert get(node.port, "/health")[:2] == (200, "degraded: Redis is unavailable\n")
    gate.open()
    # It comes back empty.
    team.redis.start()
    again = waitFor(lambda: host.reply(other, "tools/call", name="old_pid").get("result"))
    assert textOf(again) == textOf(held.last()["result"]) == pid
