"""Reading a document, and the tools that are made of it."""

import json

import pytest
from pytest_twisted import ensureDeferred

from twisted_mcp._command.portability import toolFindings
from twisted_mcp.gateway import upstreams

from .support import TEXT, WHOLE, documentOf, objectOf, parameter, taking

SWAGGER = """\
swagger: 2.0
host: HOST
basePath: /v2
schemes: [http]
x-listing: &listing {type: array, items: {type: string, enum: [no, 2030-01-31, 007, 1]}}
paths:
  /pets:
    get:
      summary: Cafés
      responses: {200: {description: Done.}}
      parameters:
        - {<<: *listing, name: a, in: query}
        - {<<: *listing, name: b, in: query, collectionFormat: multi}
        - {<<: *listing, name: c, in: query, collectionFormat: tsv}
    put:
      parameters: [{name: pet, in: body, schema: {$ref: '#/definitions/Pet'}}]
    post:
      parameters: [{name: photo, in: formData, type: file}]
    patch:
      parameters: [{name: age, in: formData, type: integer}]
definitions:
  Pet: {properties: {name: {type: string}}}
"""


def named(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@ensureDeferred
async def test_swagger_in_yaml_as_windows_saves_it(bench, encoding):
    text = SWAGGER.replace("HOST", bench.api.url.removeprefix("http://")).replace("\n", "\r\n")
    tools = await bench.serve(text.encode(encoding), url=None)
    assert tools["get_pets"]["description"] == "Cafés"
    sent = await bench.sent(
        "get_pets", {"a": ["no", "007"], "b": ["2030-01-31", "1"], "c": ["1", "1"]}
    )
    assert sent.uri == "/v2/pets?a=no,007&b=2030-01-31&b=1&c=1%091"
    assert (await bench.sent("put_pets", {"name": "Rex"})).body == b'{"name":"Rex"}'
    assert (await bench.sent("put_pets")).body == b""
    assert b'filename="photo"' in (await bench.sent("post_pets", {"photo": "AA=="})).body
    assert (await bench.sent("patch_pets", {"age": 3})).body == b"age=3"


def test_a_document_that_cannot_be_served_is_refused_with_the_cause(bench):
    doubling = "".join(f"a{at + 1}: &a{at + 1} [*a{at}, *a{at}]\n" for at in range(40))
    for data, entry, cause in [
        (b"openapi: 3.0.0\na0: &a0 x\n" + doubling.encode(), {}, "expands to over 64 MiB"),
        (b"a: &a [*a]", {}, "alias at line 1"),
        (b"a: " + b"[" * 200 + b"]" * 200, {}, "over 128 levels"),
        (b'{"openapi": "3.0", "a": %b}' % (b"[" * 200 + b"]" * 200), {}, "over 128 levels"),
        (b'{"openapi": ', {}, "not valid JSON"),
        (b"a: b: c", {}, "not valid YAML.*line 1"),
        (b"a: \xe9\xe9", {}, "not UTF-8"),
        (b"a: b", {}, "describes no API"),
        (b"\n<!DOCTYPE html>\n<script>\nurl: a: b", {}, "a web page.*/openapi.json"),
        (b"openapi: 4.0.0", {}, "expected 2.0, 3.0 or 3.1"),
        (b"openapi: 3.0.0", {"url": None}, 'give "url"'),
        (b"openapi: 3.0.0", {"methods": ["fetch"]}, '"fetch" is unknown'),
        (b"openapi: 3.0.0", {"command": "x"}, "keep one"),
        (b"", {"openapi": "gone.yaml"}, "cannot read .*gone.yaml"),
    ]:
        with pytest.raises(ValueError, match=cause):
            upstreams(bench.save(data, **entry))


@ensureDeferred
async def test_names_are_legal_and_do_not_depend_on_order_or_choice(bench):
    operations = {"a/b GET /1": {"tags": ["Old Stock"]}, "a.b DELETE /2": {}, "c POST /3": {}}
    operations[f"{'x' * 70} GET /4"] = {}
    tools = await bench.serve(documentOf(operations), prefix="shop")
    assert len(tools) == 4 and max(map(len, tools)) == 64
    assert await bench.serve(documentOf(dict(reversed(operations.items()))), prefix="shop") == tools
    for choice, hints in [
        ({"tags": "old stock"}, {"readOnlyHint": True}),
        ({"methods": ["DELETE"]}, {"readOnlyHint": False, "destructiveHint": True}),
    ]:
        [(name, tool)] = (
            await bench.serve(documentOf(operations), prefix="shop", **choice)
        ).items()
        assert name.startswith("shop_a_b_") and tools[name] == tool and tool["annotations"] == hints


@ensureDeferred
async def test_schemas_keep_their_fields_and_a_bad_operation_costs_only_itself(bench, logged):
    slips = {"type": "integer", "required": True, "pattern": "(", "maxLength": "9"}
    schemas = {
        "Node": objectOf(n=WHOLE, children={"type": "array", "items": named("Node")}),
        "Base": objectOf(id=WHOLE | {"readOnly": True}, kind=TEXT) | {"required": ["id", "kind"]},
        "Cat": {"allOf": [named("Base"), named("Pet"), objectOf(lives=WHOLE)]},
        "Pet": {"oneOf": [named("Cat"), objectOf(barks={"type": "boolean"})]},
        "Odd": objectOf(n=slips | {"minimum": 0, "exclusiveMinimum": True}),
        **{
            f"Wide{at}": objectOf(**dict.fromkeys("abcd", named(f"Wide{at + 1}")))
            for at in range(30)
        },
        **{f"Any{at}": {"anyOf": [named(f"Any{at + 1}")] * 2} for at in range(30)},
        "Wide30": TEXT,
        "Any30": TEXT,
        "Kid": {"allOf": [named("Base"), objectOf(age=WHOLE | {"enum": [1], "nullable": True})]},
    }
    names = ("Node", "Pet", "Odd", "Wide0", "Kid", "Any0", "Gone")
    operations = {f"{name} POST /{name}": taking(named(name)) for name in names}
    operations["Far GET /far"] = {"parameters": [{"$ref": f"{bench.elsewhere.url}/a.json#/b"}]}
    operations["Nowhere GET /nowhere"] = {"parameters": [parameter("a", "matrix")]}
    tools = await bench.serve(documentOf(operations, components={"schemas": schemas}))
    assert set(tools) == set(names[:5]) and not list(toolFindings([*tools.values()], "s"))
    for words in ('Gone", which is missing', "/a.json#/b", "10000 parts", "no known place"):
        assert words in logged()
    assert bench.elsewhere.heard == [] and len(json.dumps(tools["Wide0"])) < 100_000
    kid = tools["Kid"]["inputSchema"]
    assert kid["properties"] == {"kind": TEXT, "age": WHOLE | {"enum": [1]}}
    assert kid["required"] == ["kind"]
    for tool, given, body in [
        (
            "Node",
            {"children": [{"children": [{"n": "1"}]}]},
            {"children": [{"children": [{"n": 1}]}]},
        ),
        ("Pet", {"body": {"kind": "cat", "lives": 9}}, {"kind": "cat", "lives": 9}),
        ("Kid", {"kind": "a", "age": None}, {"kind": "a", "age": None}),
    ]:
        assert json.loads((await bench.sent(tool, given)).body) == body
    assert '"children[0].n"' in await bench.refusal("Node", {"children": [{"n": "x"}]})
    assert '"n"' in await bench.refusal("Odd", {"n": 0})


@ensureDeferred
async def test_a_fetched_document_cannot_draw_the_credentials_elsewhere(bench, logged):
    async def served(server, **entry):
        document = documentOf({"get GET /a": {}}, servers=[server])
        bench.elsewhere.answers.append((200, {}, json.dumps(document).encode()))
        entry |= {"openapi": f"{bench.elsewhere.url}/api.json", "headers": {"X-Key": "k"}}
        return await bench.serve(b"", **entry)

    await served({"url": "/{version}", "variables": {"version": {"default": "v3"}}}, url=None)
    await bench.client.call("get")
    assert [(it.uri, it.headers["x-key"]) for it in bench.elsewhere.heard][1] == ("/v3/a", "k")
    await served({"url": "/"})
    assert "x-key" not in bench.elsewhere.heard[-1].headers
    assert (await bench.sent("get")).headers["x-key"] == "k"
    assert await served({"url": bench.api.url}, url=None) == {}
    assert 'give that as "url"' in logged()
