"""JWTs against a real JWKS server. The sockets are real, and the time is ours to set."""

import hmac
import json
from base64 import urlsafe_b64encode

import pytest
from joserfc import jwt
from pytest_twisted import ensureDeferred
from twisted.internet.defer import CancelledError, Deferred, gatherResults
from twisted.internet.task import Clock
from twisted.logger import capturedLogs, formatEvent

from twisted_mcp import ProtocolError
from twisted_mcp._auth.remembered import RememberedTokens
from twisted_mcp.auth import JWT

from .issuer import AUDIENCE, ISSUER, newKey


@pytest.fixture
def verify(issuer, clock):
    verifier = JWT(issuer=ISSUER, audience=AUDIENCE, jwks=issuer.url, reactor=clock)
    return lambda token: Deferred.fromCoroutine(verifier.verify(token))


def part(data):
    return urlsafe_b64encode(data).rstrip(b"=").decode()


@ensureDeferred
async def test_a_good_token_names_its_caller_scopes_and_claims(issuer, verify):
    issuer.keys.append(newKey("second", "RSA"))
    issuer.junk = [7, {"kty": "new"}, {"kty": "oct", "k": "AAAA", "kid": "first"}]
    for key in issuer.keys:
        for claims in ({"scope": "a b"}, {"scp": ["a", "b"], "aud": ["other", AUDIENCE]}):
            caller = await verify(issuer.token(key, team="red", **claims))
            assert (caller.name, caller.scopes, caller.claims["team"]) == ("ann", {"a", "b"}, "red")
    assert issuer.fetches == 1


@ensureDeferred
async def test_a_long_header_of_the_issuers_own_is_no_obstacle(issuer, verify):
    assert await verify(issuer.token(header={"typ": "at+jwt", "x5c": ["A" * 2000], "own": 1}))


@pytest.mark.parametrize(
    "claims",
    [
        *({"iss": each} for each in (None, ISSUER + "/", [ISSUER])),
        *({"aud": each} for each in (None, [], AUDIENCE + "2", {AUDIENCE: 1})),
        *({"exp": each} for each in (None, 1, "9999999999", True, float("inf"), 10**400)),
        *({"sub": each} for each in (None, "", 7)),
        *({"scope": each} for each in (7, [7], {"a": 1})),
        {"nbf": 2**40},
    ],
    ids=lambda claims: repr(claims)[:40],
)
@ensureDeferred
async def test_a_token_with_a_wrong_or_missing_claim_is_refused(issuer, verify, claims):
    assert await verify(issuer.token(**claims)) is None


@ensureDeferred
async def test_a_remembered_token_still_expires_after_its_leeway(issuer, verify, clock):
    token = issuer.token(exp=clock.seconds() + 60)
    assert await verify(token)
    clock.advance(89)
    assert await verify(token)
    clock.advance(2)
    assert await verify(token) is None


@ensureDeferred
async def test_a_token_that_the_issuer_did_not_sign_is_refused_and_not_logged(issuer, verify):
    key = issuer.keys[0] = newKey("first", "RSA")
    head, claims, signature = issuer.token().split(".")

    def signedAs(algorithm, secret=None):
        text = part(json.dumps({"alg": algorithm, "kid": "first"}).encode()) + "." + claims
        return text + "." + (part(hmac.digest(secret, text.encode(), "sha256")) if secret else "")

    tokens = [signedAs(each) for each in ("none", "None", "RS256", "ES256", ["RS256"])]
    tokens += [signedAs("HS256", key.as_pem(private=False)), issuer.token(newKey("first"))]
    tokens += [f"{head}.{issuer.token(sub='root').split('.')[1]}.{signature}"]
    tokens += [issuer.token(header={"alg": "PS256"}), "opaque-token", "é.é.é", "W10.W10.W10"]
    with capturedLogs() as events:
        assert [await verify(token) for token in tokens] == [None] * len(tokens)
    logged = "".join(formatEvent(event) + repr(event) for event in events)
    assert not any(token in logged for token in [claims, *tokens])


@pytest.mark.parametrize("names", [("old", "new"), ("same", "same"), (None, None)])
@ensureDeferred
async def test_a_new_key_is_fetched_and_the_old_one_takes_its_tokens_along(
    issuer, verify, clock, names
):
    issuer.keys = [newKey(names[0])]
    old = issuer.token()
    assert await verify(old)
    issuer.keys = [newKey(names[1])]
    clock.advance(11)
    assert await verify(issuer.token())
    assert await verify(old) is None


@ensureDeferred
async def test_a_withdrawn_key_is_noticed_within_ten_minutes(issuer, verify, clock):
    token = issuer.token()
    assert await verify(token)
    issuer.keys = [newKey("second")]
    clock.advance(601)
    await verify(token)
    await clock.until(lambda: not clock.getDelayedCalls())
    assert await verify(token) is None


@ensureDeferred
async def test_made_up_key_ids_cause_one_fetch(issuer, verify):
    tokens = [issuer.token(newKey(str(number))) for number in range(20)]
    for _ in range(2):
        assert await gatherResults([verify(token) for token in tokens]) == [None] * 20
    assert issuer.fetches == 1


@ensureDeferred
async def test_known_keys_outlast_an_outage_for_a_day(issuer, verify, clock):
    token = issuer.token()
    assert await verify(token)
    issuer.status = 500
    clock.advance(86_000)
    assert await verify(token)
    with pytest.raises(ProtocolError, match="cannot be fetched"):
        await verify(issuer.token(newKey("perhaps new")))
    clock.advance(1000)
    with pytest.raises(ProtocolError, match="cannot be fetched"):
        await verify(token)
    issuer.status = 200
    clock.advance(11)
    assert await verify(token)


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"keys":7}', b" " * 2**21], ids=len)
@ensureDeferred
async def test_an_answer_that_is_no_key_set_is_an_outage(issuer, verify, body):
    issuer.body = body
    with capturedLogs() as events, pytest.raises(ProtocolError, match="cannot be fetched"):
        await verify(issuer.token())
    assert any(issuer.url in formatEvent(event) for event in events)


@ensureDeferred
async def test_a_silent_issuer_is_given_up_and_waiters_may_leave(issuer, verify, clock):
    issuer.answering.clear()
    leaving, staying = verify(issuer.token()), verify(issuer.token())
    await clock.until(lambda: issuer.fetches)
    leaving.cancel()
    with pytest.raises(CancelledError):
        await leaving
    clock.advance(11)
    with pytest.raises(ProtocolError, match="cannot be fetched"):
        await staying


@pytest.mark.parametrize(
    "wrong",
    [
        *({"algorithms": each} for each in ([], ["none"], ["RS256", "HS256"], ["RS265"], "RS256")),
        *({"jwks": each} for each in ("http://login.example.com/jwks", "jwks.json")),
        {"audience": None},
        {"issuer": ""},
    ],
    ids=repr,
)
def test_an_unsafe_setting_is_refused(wrong):
    settings = {"issuer": ISSUER, "audience": AUDIENCE, "jwks": ISSUER + "/jwks"}
    with pytest.raises(ValueError, match=r"algorithms|https|audience|issuer"):
        JWT(**settings | wrong, reactor=Clock())


@ensureDeferred
async def test_a_token_is_checked_once_until_it_expires(issuer, verify, clock, monkeypatch):
    checked, decode = [], jwt.decode
    monkeypatch.setattr(jwt, "decode", lambda *a, **k: checked.append(1) or decode(*a, **k))
    token = issuer.token(exp=clock.seconds() + 100)
    assert [(await verify(token)).name for _ in range(3)] == ["ann"] * 3
    assert len(checked) == 1
    clock.advance(130)
    assert await verify(token) is None


@ensureDeferred
async def test_a_token_of_64_kibibytes_is_taken(issuer, verify):
    token = issuer.token(groups="g" * 49_000)
    assert len(token) > 2**16
    assert (await verify(token)).name == "ann"


def test_what_is_remembered_is_bounded_by_bytes_and_the_unused_goes_first():
    remembered = RememberedTokens()
    for number in range(1000):
        remembered.add(b"%d" % number, number, 2**16)
        assert remembered.get(b"0") == 0
    kept = [number for number in range(1000) if remembered.get(b"%d" % number) is not None]
    assert kept == [0, *range(873, 1000)]
