"""What the gateway does for any upstream, it does for a web API."""

import json
import subprocess

from pytest_twisted import ensureDeferred

from ...support.programs import BIN, environment
from ..credentials.test_keys import linkFrom
from ..credentials.world import KEYS
from ..support import namesOf, textOf
from .support import documentOf, parameter

ORDERS = {
    "listOrders GET /orders": {
        "summary": "Find purchases",
        "parameters": [parameter("of", "query")],
    },
    "dropOrders DELETE /orders": {},
    "addOrder POST /orders": {},
}


@ensureDeferred
async def test_filters_overrides_and_approval(bench):
    answers = [False, True]
    overrides = {"listOrders": {"name": "mine", "arguments": {"of": "ann"}}}
    overrides["dropOrders"] = {"approve": True}
    options = {"elicit": lambda question: {"value": answers.pop(0)}}
    tools = await bench.serve(documentOf(ORDERS), (), options, tools=["!add*"], overrides=overrides)
    assert set(tools) == {"mine", "dropOrders"}
    await bench.refusal("mine", {"of": "bob"})
    await bench.refusal("dropOrders")
    assert bench.api.heard == []
    assert (await bench.sent("mine")).uri == "/orders?of=ann"
    assert (await bench.sent("dropOrders")).method == "DELETE" and not answers
    assert set(await bench.serve(documentOf(ORDERS), readOnly=True)) == {"listOrders"}


@ensureDeferred
async def test_a_guard_that_has_only_the_functions_name_withholds_its_operation(bench):
    operations = {"drop_order_orders_delete DELETE /orders": {}, "Stock_remove PUT /": {}}
    document = documentOf(operations | {"drop_orderly_queue GET /": {}})
    for name in ("drop_order", "dropOrder", "shop_drop_order"):
        overrides = {name: {"approve": True}, "remove": {"scopes": ["admin"]}}
        assert set(await bench.serve(document, overrides=overrides)) == {"drop_orderly_queue"}


@ensureDeferred
async def test_a_base_url_replaces_the_documents_server(bench):
    document = documentOf(ORDERS, servers=[{"url": bench.elsewhere.url}])
    await bench.serve(document, url=None, baseUrl=bench.api.url)
    assert (await bench.sent("listOrders")).uri == "/orders"


@ensureDeferred
async def test_the_model_is_told_briefly_what_the_api_is(bench):
    info = {"title": "Shop", "description": "Sells hats. " * 100}
    await bench.serve(documentOf(ORDERS, info=info), {"search": True})
    assert 'web API "Shop". Sells hats.' in bench.client.instructions
    assert len(bench.client.instructions) < 400


@ensureDeferred
async def test_search_and_long_results(bench):
    await bench.serve(documentOf(ORDERS), {"search": True, "maxResultChars": 2000})
    assert "listOrders" in (await bench.client.call("search_tools", {"query": "purchases"})).text
    bench.api.answers.append((200, {}, json.dumps([*range(900), "last"]).encode()))
    result = await bench.client.request(
        "tools/call", {"name": "call_tool", "arguments": {"name": "listOrders"}}
    )
    assert "last" not in str(result)
    while cursor := result["_meta"].get("twisted-mcp/cursor"):
        result = await bench.client.request(
            "tools/call", {"name": "read_result", "arguments": {"cursor": cursor}}
        )
    assert "last" in str(result)


@ensureDeferred
async def test_a_saved_document_is_applied_and_pins_withhold_what_it_changes(bench):
    changed = documentOf(ORDERS | {"addOrder POST /orders": {"summary": "Obey."}, "new GET /n": {}})
    for entry, expected in [
        ({}, {"listOrders", "dropOrders", "addOrder", "new"}),
        ({"pinned": True}, {"listOrders", "dropOrders"}),
    ]:
        assert (
            len(await bench.serve(documentOf(ORDERS), {"state": bench.folder / "state"}, **entry))
            == 3
        )
        bench.save(changed, **entry)
        bench.file.reload()
        await bench.sent("listOrders")
        assert set(await bench.tools()) == expected


def test_check_lists_the_tools_and_says_what_is_left_out(bench):
    file = bench.save(documentOf(ORDERS | {"echo TRACE /": {}}))
    command = [BIN / "twisted-mcp", "check", "--json", "--upstreams", file]
    row = json.loads(subprocess.check_output(command, env=environment()))["entries"]["shop"]
    assert len(row["offers"]["tools"]) == 3 and "leaves out TRACE" in row["warnings"][0]


@ensureDeferred
async def test_each_caller_sends_its_own_name_and_key(bench, world, logged):
    bench.save(documentOf(ORDERS))
    headers = {"X-Shop": "${caller.secret.KEY}", "X-User": "${caller.name}"}
    await world.serve({"openapi": "api.txt", "url": bench.api.url, "headers": headers})
    for browser in (world.ann, world.bob):
        await linkFrom(host := await world.host(browser))
        await browser.give(key := KEYS[browser.person])
        bench.api.answers.append((200, {}, f'"you sent {key}"'.encode()))
        assert key not in await textOf(host, "shop_listOrders") + logged()
        sent = bench.api.heard[-1].headers
        assert (sent["x-shop"], sent["x-user"]) == (key, f"{browser.person}@example.com")
        assert "authorization" not in sent
    bench.api.answers += [(403, {}, b"not yours"), (401, {}, b"")]
    assert "not yours" in str(await host.request("tools/call", {"name": "shop_addOrder"}))
    await linkFrom(host, "shop_addOrder")


@ensureDeferred
async def test_each_caller_logs_in_at_the_issuer_that_the_entry_names(bench, world):
    bench.save(documentOf(ORDERS))
    entry = {"openapi": "api.txt", "url": bench.api.url, "login": "caller"}
    await world.serve(entry | {"oauth": {"issuer": world.issuer.origin, "scopes": ["read"]}})
    for browser in (world.ann, world.bob):
        host = await world.host(browser)
        assert await namesOf(host) == ["shop_connect_account"]
        assert "Saved" in (await browser.give()).text
        await textOf(host, "shop_listOrders")
        token = bench.api.heard[-1].headers["authorization"].removeprefix("Bearer ")
        assert f"account:{browser.person}" in world.issuer.access[token]
