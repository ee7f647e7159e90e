"""A gateway asks no sooner than its upstream has said."""

from twisted_mcp.client import Disconnected

from .world import SILENCE, World


def limiting(world, method, seconds):
    """Gives the times at which the method is asked for."""
    times = []

    def refuse(child, method, params):
        times.append(world.clock.seconds())
        error = {"code": -32000, "message": "later", "data": {"retryAfter": seconds}}
        child.send(id=child.heard[-1]["id"], error=error)
        return SILENCE

    world.handlers[method] = refuse
    return times


def test_it_does_not_connect_again_during_a_wait_and_tells_callers_what_is_left(monkeypatch):
    world = World(monkeypatch, shared=True)
    client = world.client("ann")
    times = limiting(world, "initialize", 100)
    world.children[0].session.lost(Disconnected("gone"))
    world.wait(40.5)
    refusal = world.result(client.call("who"))
    assert (refusal.code, refusal.data) == (-31001, {"retryAfter": 60})
    world.wait(70)
    assert [each - times[0] for each in times] == [0, 100]


def test_a_list_that_failed_is_fetched_again_after_the_wait_up_to_five_minutes(monkeypatch):
    world = World(monkeypatch, shared=True)
    times = limiting(world, "resources/list", 10**6)
    world.client("ann")
    world.wait(301)
    assert [each - times[0] for each in times] == [0, 300]
