"""`twistd mcp --tasks FILE` as a real process: killed, stopped, and out of disk."""

import resource
import stat

import pytest

from ...cluster.nodes import Gate, Node
from ...support.programs import waitFor
from ...support.wire import textOf
from .case import BUSY, accept


def test_no_task_is_lost_or_left_hanging_by_kill_9(tmp_path):
    file, passed, shut = tmp_path / "tasks.db", Gate(tmp_path, "passed"), Gate(tmp_path)
    passed.open()
    with Node(tmp_path, "--tasks", file) as node:
        finished = node.ready().settled(node.begin("hold", gate=passed.name))
        asking = node.settled(node.begin("ask"))
        once, again = (node.begin(tool, gate=shut.name) for tool in ("hold", "repeatable"))
        node.kill()
        shut.open()
        node.start().ready()

        assert node.task(finished["taskId"]) == finished
        assert node.task(asking["taskId"]) == asking
        node.reply("tasks/update", taskId=asking["taskId"], inputResponses={"word": accept("yes")})
        assert textOf(node.settled(asking["taskId"])["result"]) == f"yes {node.pid}"
        assert "the process that ran it stopped" in node.settled(once)["error"]["message"]
        assert textOf(node.settled(again)["result"]) == str(node.pid)
        assert "Traceback" not in node.log
        modes = {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.glob("tasks.db*")}
        assert modes == {0o600}


def test_sigterm_lets_tasks_finish_and_records_those_that_do_not(tmp_path):
    quick, slow = Gate(tmp_path, "quick"), Gate(tmp_path, "slow")
    with Node(tmp_path, "--tasks", tmp_path / "tasks.db", "--drain-timeout", 3) as node:
        first = node.ready().pid
        ids = [node.begin("hold", gate=gate.name) for gate in (quick, slow)]
        node.process.terminate()
        waitFor(lambda: "SIGTERM" in node.log)
        quick.open()
        node.process.wait(60)
        assert slow.wasCancelled()
        node.start().ready()
        assert textOf(node.task(ids[0])["result"]) == str(first)
        assert "the server shut down" in node.task(ids[1])["error"]["message"]
        assert "Traceback" not in node.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_an_error_and_not_a_loss(tmp_path):
    gate = Gate(tmp_path)
    with Node(tmp_path, "--tasks", tmp_path / "tasks.db") as node:
        large = node.ready().begin("hold", gate=gate.name, size=500_000)
        _, ceiling = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (200_000, ceiling))
        gate.open()
        assert len(textOf(node.settled(large)["result"])) > 500_000
        waitFor(lambda: "disk" in node.log)

        acknowledged = []
        while "result" in (reply := node.reply("tools/call", name="ask")):
            acknowledged.append(reply["result"]["taskId"])
            assert len(acknowledged) < 1000
        assert reply["error"]["code"] == BUSY
        assert textOf(node.call("pid")) == str(node.pid)

        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (ceiling, ceiling))
        waitFor(lambda: (task := node.task(large))["lastUpdatedAt"] != task["createdAt"])
        before = [node.settled(id) for id in [large, *acknowledged]]
        assert len(textOf(before[0]["result"])) > 500_000
        assert {task["status"] for task in before[1:]} <= {"input_required"}
        node.kill()
        node.start().ready()
        assert [node.task(task["taskId"]) for task in before] == before


def test_processes_that_start_together_share_a_new_file(tmp_path):
    flags, gate = ("--tasks", tmp_path / "tasks.db"), Gate(tmp_path)
    with Node(tmp_path, *flags) as first, Node(tmp_path, *flags) as second:
        id = first.ready().begin("hold", gate=gate.name)
        second.ready().reply("tasks/cancel", taskId=id)
        assert waitFor(gate.wasCancelled) and first.task(id)["status"] == "cancelled"


def test_a_file_that_cannot_be_used_stops_the_process(tmp_path):
    with Node(tmp_path, "--tasks", tmp_path / "missing" / "tasks.db") as node:
        assert node.process.wait(60) != 0
        assert "cannot keep tasks in" in node.log
