"""Reading the keys of a JWKS as issuers publish them, which is often not as RFC 7517 says."""

from base64 import b64decode, urlsafe_b64encode
from typing import Any

from .._wire.codec import JSON
from .rejection import shown

ASYMMETRIC = (
    *(family + size for family in ("RS", "PS", "ES") for size in ("256", "384", "512")),
    *("ES256K", "EdDSA", "Ed25519", "Ed448"),
)
LEAST_RSA_BITS = 2048
_NUMBERS = {"RSA": ("n", "e"), "EC": ("x", "y"), "OKP": ("x",)}
_ENCRYPTING = ("RSA-OAEP", "RSA1_5", "ECDH")


class UnusableKey(Exception):
    """Why a key that is meant for signatures cannot be trusted with them."""


def isForSignatures(described: JSON) -> bool:
    operations = described.get("key_ops")
    return (
        (described.get("use") or "sig") == "sig"
        and not str(described.get("alg")).startswith(_ENCRYPTING)
        and (not isinstance(operations, list) or not operations or "verify" in operations)
    )


def importKey(described: JSON) -> Any:
    """A joserfc key. Raises `UnusableKey`.

    It is made from only the members that verifying needs, since the library refuses a whole key
    for a null or a padded thumbprint among the others.
    """
    from joserfc import jwk

    kind = described.get("kty")
    if not isinstance(kind, str) or kind not in _NUMBERS:
        raise UnusableKey(f"expected kty {shown(list(_NUMBERS))}, got {shown(kind)}")
    if described.get("d"):
        raise UnusableKey("its private half is published too, so anyone can sign with it")
    try:
        hasNumbers = described.get(_NUMBERS[kind][0])
        members = _fromNumbers(described, kind) if hasNumbers else _fromCertificate(described, kind)
        if isinstance(described.get("kid"), str):
            members["kid"] = described["kid"]
        # It limits the key to one algorithm. Some issuers write "RSA" here, which is none.
        if described.get("alg") in ASYMMETRIC:
            members["alg"] = described["alg"]
        return jwk.import_key(members)
    except UnusableKey:
        raise
    except Exception as error:
        raise UnusableKey(f"it cannot be read as {kind}: {shown(repr(error))}") from None


def _fromNumbers(described: JSON, kind: str) -> JSON:
    numbers = {name: _decoded(described[name]) for name in _NUMBERS[kind]}
    members = {name: urlsafe_b64encode(it).decode().rstrip("=") for name, it in numbers.items()}
    if kind != "RSA":
        return {"kty": kind, "crv": described["crv"], **members}
    _checkSize(int.from_bytes(numbers["n"]).bit_length())
    return {"kty": kind, **members}


def _fromCertificate(described: JSON, kind: str) -> JSON:
    """The certificate only carries the key, which is trusted for where it was fetched from."""
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
    from cryptography.x509 import load_der_x509_certificate
    from joserfc import jwk

    public: Any = load_der_x509_certificate(_decoded(described["x5c"][0])).public_key()
    if kind == "RSA":
        _checkSize(public.key_size)
    pem = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return dict(jwk.JWKRegistry.import_key(pem, kind).as_dict())


def _checkSize(bits: int) -> None:
    # RFC 7518, section 3.3.
    if bits < LEAST_RSA_BITS:
        raise UnusableKey(f"expected RSA of at least {LEAST_RSA_BITS} bits, got {bits}")


def _decoded(text: str) -> bytes:
    """Base64 in either alphabet, with or without padding and line breaks."""
    return b64decode(text + "==", b"-_")
