"""An answer loses the entry's keys, and nothing else."""

import json
from base64 import b64decode, b64encode

import pytest

from .support import documentOf

KEY = "k9Qx7Lm2Vb8Zr4Tn6Wp1Hs3D"
SCHEMES = {"securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "appid"}}}
DOCUMENT = documentOf({"find GET /things": {}}, components=SCHEMES)


def basic(pair):
    return {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}


async def shown(bench, answer, status=200):
    bench.api.answers.append((status, {}, answer.encode()))
    result = await bench.client.request("tools/call", {"name": "find"})
    return result["content"][0]["text"].removeprefix("HTTP 403 Forbidden\n\n")


@pytest.mark.parametrize(
    ("rest", "headers"),
    [
        ("", {"Authorization": f"Api-Key {KEY}"}),
        ("", {"Authorization": f'Token token="{KEY}"'}),
        ("", {"Cookie": f"theme=dark; sid={KEY}"}),
        ("", basic(f"ann@example.com:{KEY}")),
        ("", basic(f"{KEY}:X")),
        (f"?appid={KEY}&theme=dark", {}),
        ("/bot${BOT_TOKEN}", {}),
        ("", {"X-Bot": "${BOT_TOKEN}"}),
    ],
)
async def test_a_key_is_hidden_however_it_was_sent(bench, monkeypatch, rest, headers):
    monkeypatch.setenv("BOT_TOKEN", KEY)
    await bench.serve(DOCUMENT, url=bench.api.url + rest, headers=headers)
    for status in (200, 403):
        answer = f"{KEY} of ann@example.com, theme=dark"
        assert await shown(bench, answer, status) == answer.replace(KEY, "[secret]")


async def test_a_short_key_is_hidden_where_it_is_named_as_one(bench):
    await bench.serve(DOCUMENT, headers={"X-Api-Key": "seed"})
    for answer in [
        '{"headers": {"X-Api-Key": "[secret]"}, "bread": "with seed"}',
        '[{"name": "x-api-key", "value": "[secret]"}, {"author": "seed"}]',
        '{"HTTP_X_API_KEY": ["[secret]"], "apiKey": "[secret]", "access_token": "[secret]"}',
        "GET /seed?api_key=[secret]&a=seed\r\nAuthorization: Token [secret]",
    ]:
        for status in (200, 403):
            assert await shown(bench, answer.replace("[secret]", "seed"), status) == answer


async def test_a_short_key_is_hidden_in_the_headers_of_an_error(bench):
    await bench.serve(DOCUMENT, headers={"X-Api-Key": "hunter22"})
    bench.api.answers.append((403, {"location": "/renew/hunter22"}, b""))
    assert (await bench.refusal("find")).endswith("Location: /renew/[secret]")


async def test_data_that_only_looks_like_a_key_is_kept(bench):
    headers = {"X-Auth-User": "bartholomew-k", "X-Project-Key": "PAYMENTS", "X-Code": "123456"}
    await bench.serve(DOCUMENT, headers=headers)
    page = {"owner": "bartholomew-k", "key": "PAYMENTS", "code": 123456}
    page["next"] = "/things?since=1712345678&key=PAYMENTS-12"
    assert json.loads(await shown(bench, json.dumps(page))) == page


async def test_a_name_or_an_address_is_no_key_wherever_it_came_from(bench, monkeypatch):
    given = {"AUTH0_URL": bench.api.url, "PROJECT_KEY": "PLATFORM-CORE"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    url = "${AUTH0_URL}/v3?appid=ann1@example.com"
    await bench.serve(DOCUMENT, url=url, headers={"X-Project": "${PROJECT_KEY}"})
    answer = f"{bench.api.url}/v3/things?page=2 of PLATFORM-CORE, by ann1@example.com"
    assert await shown(bench, answer) == answer


async def test_a_key_is_hidden_in_an_answer_that_is_no_text(bench):
    await bench.serve(DOCUMENT, headers={"X-Api-Key": KEY})
    bench.api.answers.append((200, {"content-type": "text/plain"}, KEY.encode() + b"\r\n\xff\0"))
    [file] = (await bench.client.request("tools/call", {"name": "find"}))["content"]
    assert b64decode(file["resource"]["blob"]) == b"[secret]\r\n\xff\0"
