"""An issuer of JWTs, whose keys are on a real web server on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from joserfc import jwk, jws

ISSUER = "https://login.example.com"
AUDIENCE = "https://mcp.example.com/mcp"


def newKey(name, kind="EC"):
    size = "P-256" if kind == "EC" else 2048
    return jwk.generate_key(kind, size, parameters={"kid": name} if name else None)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.fetches += 1
        issuer.answering.wait(30)
        keys = [*issuer.junk, *(key.as_dict(private=False) for key in issuer.keys)]
        body = issuer.body or json.dumps({"keys": keys}).encode()
        self.send_response(issuer.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/jwks"
        self.keys, self.junk = [newKey("first")], []
        self.fetches, self.status, self.body = 0, 200, None
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Some tests have the client hang up."""

    def token(self, key=None, header=None, **changes):
        """A claim that is changed to `None` is left out."""
        key = key or self.keys[0]
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 10**6}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        algorithm = {"EC": "ES256", "RSA": "RS256"}[key.key_type]
        header = {"alg": algorithm, **({"kid": key.kid} if key.kid else {}), **(header or {})}
        registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
        return jws.serialize_compact(header, json.dumps(claims), key, registry=registry)
