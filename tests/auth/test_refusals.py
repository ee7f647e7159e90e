"""What the operator is told of a token that was refused."""

import pytest
from pytest_twisted import ensureDeferred

from twisted_mcp.auth import JWT, TokenFile

from .issuer import AUDIENCE, ISSUER, newKey


@pytest.fixture
def verify(issuer, clock):
    return JWT(issuer=ISSUER, audience=AUDIENCE, jwks=issuer.url, reactor=clock).verify


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"iss": ISSUER + "/"}, f'expected iss "{ISSUER}", got "{ISSUER}/"'),
        ({"aud": ["account", "b"]}, f'expected aud "{AUDIENCE}", got "account", "b"'),
        ({"aud": None, "client_id": "c"}, 'got none among "iss sub exp client_id"'),
        ({"sub": None}, "expected a name in sub, got none"),
        ({"exp": 1000}, "it has expired: expected exp after"),
        ({"nbf": 2**40}, f"got {2**40}"),
        ({"key": newKey("other")}, 'expected kid "first", got "other"'),
        ({"key": newKey("first")}, "its signature is wrong"),
        (
            {"key": newKey("first", "RSA"), "header": {"alg": "PS256"}},
            'expected alg "RS256", "ES256", got "PS256"',
        ),
        ({"at_hash": "x"}, "expected an access token, got one with at_hash"),
        ({"nonce": "x"}, "a nonce and no scope"),
        ({"header": {"typ": "oauth-id-jag+jwt"}, "scope": "a"}, "oauth-id-jag+jwt"),
        ({"iss": "\x1b[2J\n{x}" + "y" * 9000}, 'got "\\u001b[2J\\n{x}yyy'),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
@ensureDeferred
async def test_it_says_what_was_expected_and_what_came(issuer, verify, logged, changes, words):
    token = issuer.token(**changes)
    assert await verify(token) is None
    assert words in logged() and logged().isprintable() and len(logged()) < 400
    assert not any(part in logged() for part in token.split("."))


@ensureDeferred
async def test_a_flood_is_counted_and_hides_no_other_reason(issuer, verify, clock, logged):
    for number in range(100):
        await verify(f"opaque-{number}")
    await verify(issuer.token(aud="account"))
    assert (logged().count("not a signed JWT"), logged().count("another audience")) == (5, 1)
    clock.advance(60)
    await verify("opaque")
    assert logged().endswith("(95 more like this were not logged)") and "opaque" not in logged()


def test_a_token_that_is_not_in_the_file_is_mentioned_by_its_length(tmp_path, logged):
    (tmp_path / "tokens").write_text("0123456789abcdef ann\n")
    assert TokenFile(tmp_path / "tokens").verify("0123456789abcde") is None
    assert logged().endswith("tokens, got another, of 15 characters")
