"""What the API is sent, and what is made of its answers."""

import json
import re
from base64 import b64encode
from email import message_from_bytes
from urllib.parse import quote

import pytest
from pytest_twisted import ensureDeferred
from twisted.internet.defer import Deferred

from ...client.oauth.mocks import until
from ...client.waits import LONG, expire
from .support import TEXT, WHOLE, documentOf, objectOf, parameter, taking

VALUES = ("a b", ["x", "y,z"], {"R": 1, "G": True})
# By place, style and `explode`: what each of those becomes.
STYLES = {
    ("path", "simple", False): ("a%20b", "x,y%2Cz", "R,1,G,true"),
    ("path", "simple", True): ("a%20b", "x,y%2Cz", "R=1,G=true"),
    ("path", "label", False): (".a%20b", ".x,y%2Cz", ".R,1,G,true"),
    ("path", "label", True): (".a%20b", ".x.y%2Cz", ".R=1.G=true"),
    ("path", "matrix", False): (";v=a%20b", ";v=x,y%2Cz", ";v=R,1,G,true"),
    ("path", "matrix", True): (";v=a%20b", ";v=x;v=y%2Cz", ";R=1;G=true"),
    ("query", "form", False): ("v=a%20b", "v=x,y%2Cz", "v=R,1,G,true"),
    ("query", "form", True): ("v=a%20b", "v=x&v=y%2Cz", "R=1&G=true"),
    ("query", "spaceDelimited", False): ("v=a%20b", "v=x%20y%2Cz", "v=R%201%20G%20true"),
    ("query", "pipeDelimited", False): ("v=a%20b", "v=x%7Cy%2Cz", "v=R%7C1%7CG%7Ctrue"),
    ("query", "deepObject", True): (
        "v=a%20b",
        "v%5B0%5D=x&v%5B1%5D=y%2Cz",
        "v%5BR%5D=1&v%5BG%5D=true",
    ),
    ("header", "simple", False): ("a b", "x,y,z", "R,1,G,true"),
    ("header", "simple", True): ("a b", "x,y,z", "R=1,G=true"),
    ("cookie", "form", False): ("v=a%20b", "v=x,y%2Cz", "v=R,1,G,true"),
}
PLAIN = documentOf({"get GET /a": {}, "post POST /a": {}, "delete DELETE /a": {}})
KEY = "shop-key-0123456789"


@ensureDeferred
async def test_each_style_in_each_place(bench):
    operations = {
        f"t{at} GET /{at}/{'{v}' if place == 'path' else ''}": {
            "parameters": [parameter("v", place, {}, style=style, explode=explode)]
        }
        for at, (place, style, explode) in enumerate(STYLES)
    }
    await bench.serve(documentOf(operations))
    for at, (how, expected) in enumerate(STYLES.items()):
        for value, text in zip(VALUES, expected, strict=True):
            sent = await bench.sent(f"t{at}", {"v": value})
            inHeader = sent.headers.get("v") or sent.headers.get("cookie")
            assert (inHeader or sent.uri.split("/")[2].removeprefix("?")) == text, how
        for empty in ([], {}) if how[0] != "path" else ():
            sent = await bench.sent(f"t{at}", {"v": empty})
            assert (sent.uri, sent.headers.keys() & {"v", "cookie"}) == (f"/{at}/", set()), how


@pytest.mark.parametrize(
    ("version", "parts"), [("3.0.3", [b"1", b"2", b"{}"]), ("3.1.0", [b"1|2"])]
)
@ensureDeferred
async def test_a_parts_style_counts_from_the_version_that_gives_it_one(bench, version, parts):
    body = objectOf(a={"type": "array", "items": WHOLE}, b={"type": "object"})
    styles = {name: {"style": "pipeDelimited"} for name in "ab"}
    operation = taking(body, "multipart/form-data", encoding=styles)
    await bench.serve(documentOf({"add POST /a": operation}, openapi=version))
    sent = await bench.sent("add", {"a": [1, 2], "b": {}})
    assert re.findall(rb"\r\n\r\n(.*)\r\n", sent.body) == parts


@ensureDeferred
async def test_names_stay_apart_and_arguments_are_read_as_models_write_them(bench):
    asJSON = {"name": "where", "in": "query", "content": {"application/json": {"schema": {}}}}
    places = [parameter("id", each, WHOLE) for each in ("header", "query", "path")]
    places += [parameter("page[size]", "query", WHOLE), parameter("q", "query"), asJSON]
    body = objectOf(id=WHOLE, tags={"type": "array"}, note=TEXT | {"nullable": True}, skip=TEXT)
    operations = {"put PUT /a/{id}": {"parameters": places} | taking(body)}
    await bench.serve(documentOf(operations), url=f"{bench.api.url}/v1/")
    given = {"id": "1", "query_id": 2.0, "header_id": 3, "body_id": "4", "page_size": 5, "q": None}
    given |= {"tags": '["x"]', "note": None, "skip": None, "where": "a"}
    sent = await bench.sent("put", given)
    assert (sent.uri, sent.headers["id"]) == ("/v1/a/1?id=2&page%5Bsize%5D=5&where=%22a%22", "3")
    assert json.loads(sent.body) == {"id": 4, "tags": ["x"], "note": None}
    assert '"nte" is unknown' in await bench.refusal("put", {"id": 1, "nte": "a"})
    assert 'argument "id"' in await bench.refusal("put", {"id": "one"})


@ensureDeferred
async def test_a_body_is_encoded_by_its_media_type(bench):
    form, file = "application/x-www-form-urlencoded", TEXT | {"format": "binary"}
    fields = objectOf(a={}, b={}, c={}, d={})
    operations = {
        "form POST /1": taking(fields, form, encoding={"d": {"explode": False}}),
        "array POST /2": taking({"type": "array"}, "application/json-patch+json"),
        "text POST /3": taking(TEXT, "text/plain"),
        "bytes POST /4": taking(file, "image/png"),
        "any POST /5": taking({"additionalProperties": WHOLE}, "*/*"),
        "parts POST /6": taking(objectOf(files={"items": file}, about={}), "multipart/form-data"),
    }
    await bench.serve(documentOf(operations))
    nested = {"a": {"x": [{"y": "&"}]}, "b": [1, 2], "c": {}, "d": [1, 2]}
    for tool, given, mediaType, data in [
        ("form", nested, form, b"a%5Bx%5D%5B0%5D%5By%5D=%26&b=1&b=2&d=1,2"),
        ("array", {"body": [1]}, "application/json-patch+json", b"[1]"),
        ("text", {"body": "é"}, "text/plain; charset=utf-8", "é".encode()),
        ("bytes", {"body": "AP8="}, "image/png", b"\0\xff"),
        ("any", {"body": {"n": "1"}}, "application/json", b'{"n":1}'),
    ]:
        sent = await bench.sent(tool, given)
        assert (sent.headers["content-type"], sent.body) == (mediaType, data)
    files = ["AP8=", 'data:image/png;name=a"%0D%0A.png;base64,AQ==']
    sent = await bench.sent("parts", {"files": files, "about": {"n": 1}})
    head = f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode()
    assert [
        (part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
        for part in message_from_bytes(head + sent.body).get_payload()
    ] == [
        ("files", "application/octet-stream", b"\0\xff"),
        ("a%22%0D%0A.png", "image/png", b"\1"),
        (None, "application/json", b'{"n":1}'),
    ]
    assert '"files" must be a file' in await bench.refusal("parts", {"files": ["/tmp/a.png"]})


@ensureDeferred
async def test_an_argument_cannot_leave_its_route_or_replace_what_the_entry_sets(bench):
    places = [parameter(name, "header") for name in ("X_Key", "Host", "Authorization", "X-Note")]
    places += [parameter("key", "query"), parameter("more", "query", {}), parameter("n", "query")]
    document = documentOf({"get GET /a/{id}/b": {"parameters": places}})
    entry = {"url": f"{bench.api.url}?key=1", "headers": {"x-key": KEY, "Accept": "a/b"}}
    tools = await bench.serve(document, options={"token": "the-callers-own"}, **entry)
    assert list(tools["get"]["inputSchema"]["properties"]) == ["id", "more", "n", "X-Note"]
    bad = [{"id": each} for each in ("", ".", "..", "../x", "x/..", "..\\x", "..;")]
    bad += [{"X-Note": "a\r\nb: c"}, {"more": {"key": 2}}, {"more": {"n": 2}}, {"X_Key": "a"}]
    for each in bad:
        await bench.refusal("get", {"id": "1"} | each)
    assert bench.api.heard == []
    sent = await bench.sent("get", {"id": "//x?y#%2e{id}"})
    assert sent.uri == "/a/%2F%2Fx%3Fy%23%252e%7Bid%7D/b?key=1"
    assert (sent.headers["x-key"], sent.headers["accept"]) == (KEY, "a/b")
    assert "authorization" not in sent.headers


@ensureDeferred
async def test_a_value_in_the_path_cannot_lead_to_another_operation(bench):
    rivals = ("/u", "/u/all", "/u/{id}/keys", "/u/{id}:wipe", "/u/{id}/x/{n}", "/{any}/{thing}")
    operations = {f"no{at} GET {path}": {} for at, path in enumerate(rivals)}
    operations |= {"get GET /u/{v}": {"tags": ["a"]}, "put PUT /u/{v}": {"tags": ["a"]}}
    await bench.serve(documentOf(operations), tags=["a"])
    for rival, values in {
        "/u": ["/"],
        "/u/all": ["all", "ALL", "/all", "all/"],
        "/u/{id}/keys": ["ann/keys", "ann/keys/", "ann//Keys", "ann\\keys"],
        "/u/{id}:wipe": ["ann:wipe"],
        "/u/{id}/x/{n}": ["ann/x/1"],
    }.items():
        for value in values:
            assert f'lead to "{rival}"' in await bench.refusal("get", {"v": value})
    assert bench.api.heard == []
    for tool, value in [("get", "keys"), ("get", "a/b"), ("get", "a%2Fkeys"), ("put", "all")]:
        assert (await bench.sent(tool, {"v": value})).uri == f"/u/{quote(value, safe='')}"


@ensureDeferred
async def test_answers_come_as_what_they_are(bench, logged):
    await bench.serve(PLAIN, headers={"Authorization": f"Bearer {KEY}"})

    async def result(status, data, mediaType="application/json", **headers):
        bench.api.answers.append((status, {"content-type": mediaType} | headers, data))
        return await bench.client.request("tools/call", {"name": "get"})

    async def text(*arguments, **headers):
        return (await result(*arguments, **headers))["content"][0]["text"]

    assert (await result(200, b"[1]", **{"set-cookie": "a=1"}))["structuredContent"] == {
        "result": [1]
    }
    assert await text(200, b"{broken") == "{broken"
    assert "cookie" not in bench.api.heard[-1].headers
    assert await text(200, b"\xe9", "text/plain; charset=latin-1") == "é"
    assert await text(204, b"") == "HTTP 204 No Content"
    letters = b64encode(b"\x89PNG").decode()
    [image] = (await result(200, b"\x89PNG", "image/png"))["content"]
    assert image == {"type": "image", "data": letters, "mimeType": "image/png"}
    [file] = (await result(200, b"\x89PNG", "application/zip"))["content"]
    assert file["resource"]["blob"] == letters
    slow = await result(429, f"not {KEY}".encode(), **{"retry-after": "7"})
    assert slow["isError"] and KEY not in str(slow) + logged()
    assert slow["content"][0]["text"].startswith(
        "HTTP 429 Too Many Requests\nRetry-After: 7\n\nnot "
    )
    assert await text(401, b"who?") == "HTTP 401 Unauthorized\n\nwho?"
    assert "over 8 MiB" in await text(200, bytes(2**23 + 1))


@ensureDeferred
async def test_a_redirect_is_followed_only_within_the_origin(bench):
    await bench.serve(PLAIN, headers={"X-Key": KEY})
    bench.api.answers.append((302, {"location": "/moved"}, b""))
    assert (await bench.sent("get")).uri == "/moved"
    for status in (301, 302, 307, 308):
        bench.api.answers.append((status, {"location": bench.elsewhere.url}, b""))
        assert bench.elsewhere.url in await bench.refusal("get")
    bench.api.answers.append((303, {"location": "/made"}, b""))
    assert (await bench.client.call("post")).text == "HTTP 303 See Other\nLocation: /made"
    assert bench.elsewhere.heard == []


@pytest.mark.parametrize(("method", "status"), [("GET", 302), ("GET", 307), ("POST", 308)])
@ensureDeferred
async def test_a_redirect_never_reaches_another_operation(bench, method, status):
    own = {"parameters": [parameter("v", "path")]} | taking(objectOf(note=TEXT))
    document = documentOf({f"own {method} /u/{{v}}": own, f"keys {method} /u/{{v}}/keys": {}})
    await bench.serve(document, url=f"{bench.api.url}/api", tools=["own"])
    given, answers, heard = {"v": "a", "note": "hello"}, bench.api.answers, bench.api.heard
    for location in ("/api/u/a/keys", "a/keys/?b", "/API//u/a%2fkeys", "/api/b/%2e%2e/u/a/keys"):
        answers += [(status, {"location": it}, b"") for it in ("/api/u/b", location)]
        assert f"Location: {location}\nThis was not followed" in await bench.refusal("own", given)
        assert [each.uri for each in heard] == ["/api/u/a", "/api/u/b"]
        heard.clear()
    for location in ("/api/u/a/", "/api/moved/7", "/u/a/keys"):
        answers.append((status, {"location": location}, b""))
        last = await bench.sent("own", given)
        assert (last.method, last.uri) == (method, location)
        assert last.body == (b"" if status == 302 else b'{"note":"hello"}')


@ensureDeferred
async def test_a_write_is_sent_on_only_if_it_was_not_done_and_not_for_ever(bench):
    await bench.serve(PLAIN)
    for status, location, sent in [
        (301, "/moved", 1),
        (302, "/moved", 1),
        (307, "/a?saved={}", 1),
        (307, "/moved", 2),
        (308, "/moved/{}", 6),
    ]:
        bench.api.heard.clear()
        bench.api.answers[:] = [(status, {"location": location.format(n)}, b"") for n in range(7)]
        assert "may have been done" in await bench.refusal("post")
        assert len(bench.api.heard) == sent


@ensureDeferred
async def test_a_redirect_keeps_the_query_of_the_entry_and_the_escapes_of_a_value(bench):
    await bench.serve(documentOf({"get GET /u/{v}": {}}), url=f"{bench.api.url}?shop=ours")
    for value, location, expected in [
        ("a", "/b?c=1", "/b?c=1&shop=ours"),
        ("a", "/b?%73hop=theirs&c", "/b?c&shop=ours"),
        ("a", "/b?until=9&signature=c", "/b?until=9&signature=c"),
        ("50%?", "/b", "/b?shop=ours"),
        ("a?/", "/u/a%3F", "/u/a%3F?shop=ours"),
    ]:
        bench.api.answers.append((307, {"location": location}, b""))
        assert (await bench.sent("get", {"v": value})).uri == expected
    for value in ("a b?force=1#/", "a#1/", "a%41/"):
        bench.api.answers.append((307, {"location": f"/u/{value[:-1]}"}, b""))
        assert "not followed" in await bench.refusal("get", {"v": value})


@ensureDeferred
async def test_a_last_variable_may_take_slashes_and_a_server_may_have_a_path_of_its_own(bench):
    operations = {"get GET /u/{v}": {}, "info GET /u/{v}/info": {}, "a GET /u/{v}/files/{p}": {}}
    operations |= {"b GET /vault/{p}": {}, "c GET /keys": {}}
    document = documentOf(operations, servers=[{"url": f"{bench.api.url}/v1"}])
    document["paths"]["/keys"]["get"]["servers"] = [{"url": f"{bench.api.url}/v2"}]
    await bench.serve(document, url=None, tools=["get", "info"])
    assert "another operation" in await bench.refusal("get", {"v": "ann/files/a/b"})
    for name in ("team/ann", "team/files/ann"):
        assert (await bench.sent("info", {"v": name})).uri == f"/v1/u/{quote(name, safe='')}/info"
    for location in ("/v1/vault/2026/pay.csv", "/v2/keys"):
        bench.api.answers.append((302, {"location": location}, b""))
        assert "not followed" in await bench.refusal("get", {"v": "ann"})


@ensureDeferred
async def test_a_head_request_does_not_reach_the_handler_of_another_get(bench):
    await bench.serve(documentOf({"has HEAD /u/{v}": {}, "one GET /u/{v}": {}, "b GET /u/all": {}}))
    assert 'lead to "/u/all"' in await bench.refusal("has", {"v": "all"})
    assert (await bench.sent("has", {"v": "a"})).uri == "/u/a"


@ensureDeferred
async def test_a_lost_request_is_not_sent_again_and_one_that_is_given_up_is_dropped(bench):
    await bench.serve(PLAIN)
    heard = bench.api.heard
    for tool in ("post", "delete", "get"):
        # This leaves a connection to be used again, which is when Twisted would retry.
        await bench.sent("get")
        heard.clear()
        bench.api.answers.append(None)
        calling = Deferred.fromCoroutine(bench.refusal(tool))
        await until(lambda: heard)
        if tool == "get":
            calling.addErrback(lambda _: None).cancel()
            await until(lambda: heard[0].isOver)
        else:
            heard[0].drop()
            assert "may have done the work" in await calling
        assert len(heard) == 1
    await bench.serve(PLAIN, timeout=LONG)
    heard.clear()
    bench.api.answers.append(None)
    calling = Deferred.fromCoroutine(bench.refusal("get"))
    await until(lambda: heard)
    expire()
    assert f"{LONG} s" in await calling
    await until(lambda: heard[0].isOver)
