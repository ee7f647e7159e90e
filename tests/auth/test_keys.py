"""Finding an issuer's keys, reading them as they are published, and having several issuers."""

import json
import warnings
from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from joserfc import jwk
from pytest_twisted import ensureDeferred

from twisted_mcp import ProtocolError
from twisted_mcp._auth.fetching import BadAnswer, _endpointIn
from twisted_mcp.auth import JWT

from .issuer import AUDIENCE, ISSUER, Issuer, newKey

OAUTH, OPENID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
RSA = newKey("one", "RSA")
PUBLIC = RSA.as_dict(private=False)
MODULUS = urlsafe_b64decode(PUBLIC["n"] + "==")


def certificateOf(key):
    name, now = x509.Name.from_rfc4514_string("CN=issuer"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key, 1, now, now)
    signed = builder.sign(key.private_key, hashes.SHA256())
    return b64encode(signed.public_bytes(serialization.Encoding.DER)).decode()


@pytest.mark.parametrize(
    ("path", "tried"),
    [
        ("", [OAUTH]),
        ("/", [OAUTH, OPENID]),
        ("/a", [f"{OAUTH}/a", f"{OPENID}/a"]),
        ("/a/v2.0/", [f"{OAUTH}/a/v2.0", f"{OPENID}/a/v2.0", f"/a/v2.0{OPENID}"]),
    ],
)
@ensureDeferred
async def test_the_keys_are_found_in_the_specifications_order(issuer, clock, path, tried):
    issuer.publish(tried[-1], name := issuer.origin + path)
    verifier = JWT(issuer=name, audience=AUDIENCE, reactor=clock)
    assert (await verifier.verify(issuer.token(iss=name))).name == "ann"
    assert issuer.paths == [*tried, "/jwks"]


@ensureDeferred
async def test_the_metadata_of_another_issuer_is_not_used(issuer, clock, logged):
    issuer.publish(OAUTH, issuer.origin + "/")
    verifier = JWT(issuer=issuer.origin, audience=AUDIENCE, reactor=clock)
    with pytest.raises(ProtocolError, match="cannot be fetched"):
        await verifier.verify(issuer.token(iss=issuer.origin))
    assert f'expected the issuer "{issuer.origin}", got "{issuer.origin}/"' in logged()
    assert f"{OPENID}: expected HTTP 200, got 404" in logged() and not issuer.fetches


@pytest.mark.parametrize("url", [None, 7, "http://example.com/", "http://127.0.0.1/", "https://["])
def test_metadata_cannot_lead_to_keys_without_tls(url):
    with pytest.raises(BadAnswer, match="expected an https URL in jwks_uri"):
        _endpointIn({"issuer": ISSUER, "jwks_uri": url}, ISSUER, "jwks_uri")


@ensureDeferred
async def test_each_issuer_signs_for_itself_alone_and_their_callers_stay_apart(issuer, clock):
    with Issuer() as other, Issuer() as stranger:
        for each in (issuer, other, stranger):
            each.publish(OAUTH, each.origin)
        verifier = JWT(issuer=[issuer.origin, other.origin], audience=AUDIENCE, reactor=clock)

        async def nameOf(signer, claimed, sub="ann"):
            caller = await verifier.verify(signer.token(iss=claimed.origin, sub=sub))
            return caller and caller.name

        assert await nameOf(issuer, issuer) == "ann"
        assert await nameOf(other, other) == (theirs := f"{other.origin}#ann")
        assert await nameOf(issuer, issuer, theirs) == f"{issuer.origin}#{theirs}"
        assert [await nameOf(other, issuer), await nameOf(issuer, other)] == [None, None]
        assert (await nameOf(stranger, stranger), stranger.paths) == (None, [])


@pytest.mark.parametrize(
    "changes",
    [
        {"n": urlsafe_b64encode(MODULUS).decode()},
        {"n": b64encode(b"\0" + MODULUS).decode(), "e": "AAEAAQ=="},
        {"x5c": None, "x5t": None, "use": None, "alg": None, "key_ops": None, "d": None},
        {"use": "sig", "key_ops": ["verify", "encrypt"], "issuer": ISSUER, "x5u": ""},
        {"alg": "RSA"},
        {"kid": None},
        {"n": None, "e": None, "x5c": [certificateOf(RSA)]},
    ],
    ids=["padded", "signed", "nulls", "extras", "odd alg", "no id", "certificate"],
)
@ensureDeferred
async def test_a_key_is_taken_as_it_is_published(issuer, clock, changes):
    issuer.body = b"\xef\xbb\xbf" + json.dumps({"keys": [PUBLIC | changes]}).encode()
    verifier = JWT(issuer=ISSUER, audience=AUDIENCE, jwks=issuer.url, reactor=clock)
    assert await verifier.verify(issuer.token(RSA))
    assert await verifier.verify(issuer.token(newKey("one"))) is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"use": "enc"}, 'expected kid none, got "one"'),
        ({"alg": "RSA-OAEP"}, "its key is unknown"),
        ({"key_ops": ["encrypt"]}, "its key is unknown"),
        ({"alg": "RS512"}, "its signature is wrong"),
        ({"kty": "oct"}, 'expected kty "RSA", "EC", "OKP", got "oct"'),
        ({"e": None}, "cannot be read as RSA"),
        pytest.param(RSA.as_dict(private=True), "its private half is published", id="private"),
    ],
    ids=lambda each: repr(each)[:24],
)
@ensureDeferred
async def test_a_key_that_is_not_for_this_is_left_out(issuer, clock, logged, changes, words):
    issuer.keys, issuer.junk = [], [PUBLIC | changes]
    verifier = JWT(issuer=ISSUER, audience=AUDIENCE, jwks=issuer.url, reactor=clock)
    assert await verifier.verify(issuer.token(RSA)) is None
    assert words in logged()


@pytest.mark.parametrize("isCertificate", [False, True])
@ensureDeferred
async def test_a_short_rsa_key_is_refused_and_the_others_serve(
    issuer, clock, logged, isCertificate
):
    with warnings.catch_warnings(action="ignore"):
        weak = jwk.generate_key("RSA", 1024, parameters={"kid": "weak"})
        token = issuer.token(weak)
    bare = {"kty": "RSA", "kid": "weak", "x5c": [certificateOf(weak)]}
    issuer.junk = [bare if isCertificate else weak.as_dict(private=False)]
    verifier = JWT(issuer=ISSUER, audience=AUDIENCE, jwks=issuer.url, reactor=clock)
    assert await verifier.verify(token) is None
    assert await verifier.verify(issuer.token())
    assert f'"weak" from {issuer.url} was refused: expected RSA of at least 2048 bits' in logged()
