"""What real documents, APIs and models do that the plain cases do not."""

import json

from .support import TEXT, WHOLE, documentOf, objectOf, parameter, taking


async def test_an_answer_keeps_its_meaning_and_loses_the_keys(bench):
    document = documentOf({"find GET /things": {}, "add POST /things": {}})
    headers = {"X-Api-Key": "one/two+three", "X-Auth-Email": "ann@example.com"}
    await bench.serve(document, url=f"{bench.api.url}?api_key=sesame-1", headers=headers)
    page = {"next": "/things?api_key=sesame-1&page=2", "owner": "ann@example.com"}
    page |= {"topic": "sesame-1", "sent": {"X-Api-Key": "one/two+three"}}
    bench.api.answers += [
        (200, {}, json.dumps(page).encode()),
        (403, {}, rb'"one\/two+three, one%2Ftwo%2Bthree, one&#x2F;two+three, one/two&#43;three"'),
        (400, {"content-type": "text/plain"}, "größe fehlt".encode("latin-1")),
        (429, {"retry-after": "5"}, b"slow down" + b" " * 2**23),
        (201, {}, b" " * (2**23 + 1)),
    ]
    result = await bench.client.request("tools/call", {"name": "find"})
    assert result["structuredContent"] == page | {
        "next": "/things?api_key=[secret]&page=2",
        "sent": {"X-Api-Key": "[secret]"},
    }
    assert "=sesame" not in str(result)
    assert "two+three" not in str(result)
    assert '"[secret], [secret], [secret], [secret]"' in await bench.refusal("find")
    assert "e fehlt" in await bench.refusal("find")
    assert "Retry-After: 5\n\nslow down" in await bench.refusal("find")
    assert "do not repeat it" in await bench.refusal("add")


async def test_loose_schemas_make_the_requests_that_they_mean(bench):
    note = TEXT | {"contentMediaType": "application/json"}
    kinds = {"type": "array", "items": TEXT, "enum": ["a", "b"]}
    encoding = {"photo": {"contentType": "image/png"}}
    operations = {
        "add POST /things": taking(objectOf(count=WHOLE, kinds=kinds)),
        "upload POST /files": taking(
            objectOf(photo={}, note=note), "multipart/form-data", encoding=encoding
        ),
    }
    await bench.serve(documentOf(operations, openapi="3.1.0"))
    sent = await bench.sent("add", {"count": 5.0, "kinds": ["a"]})
    assert sent.body == b'{"count":5,"kinds":["a"]}'
    sent = await bench.sent("upload", {"photo": "aGk=", "note": "[1]"})
    assert b'filename="photo"\r\nContent-Type: image/png\r\n\r\nhi\r\n' in sent.body
    assert b'name="note"\r\n\r\n[1]\r\n' in sent.body


async def test_a_free_member_cannot_override_the_method(bench):
    form = taking({"type": "object"}, "application/x-www-form-urlencoded")
    query = {"parameters": [parameter("filter", "query", {"type": "object"})]}
    await bench.serve(documentOf({"edit POST /thing": form | query}))
    override = {"_method": "DELETE"}
    assert "_method" in await bench.refusal("edit", {"body": override})
    assert "_method" in await bench.refusal("edit", {"body": {}, "filter": override})
    assert not bench.api.heard


async def test_swagger_with_no_schemes_has_that_of_its_own_address(bench):
    document = {"swagger": "2.0", "host": bench.api.url.removeprefix("http://"), "basePath": "/v1"}
    document["paths"] = {"/things": {"get": {"operationId": "find"}}}
    bench.api.answers.append((200, {}, json.dumps(document).encode()))
    await bench.serve({}, openapi=f"{bench.api.url}/docs", url=None, timeout=5)
    assert (await bench.sent("find")).uri == "/v1/things"


async def test_a_long_value_that_is_referred_to_often_costs_only_its_operation(bench):
    wide = objectOf(**{f"field{at}": {"$ref": "#/long"} for at in range(200)})
    operations = {"add POST /things": taking(wide), "find GET /things": {}}
    assert list(await bench.serve(documentOf(operations, long={"default": "x" * 10**6}))) == [
        "find"
    ]
