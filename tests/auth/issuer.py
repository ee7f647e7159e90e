"""An issuer of tokens, whose keys, metadata and introspection are on a web server on loopback."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from joserfc import jwk, jws

ISSUER = "https://login.example.com"
AUDIENCE = "https://mcp.example.com/mcp"


def newKey(name, kind="EC"):
    size = "P-256" if kind == "EC" else 2048
    return jwk.generate_key(kind, size, parameters={"kid": name} if name else None)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        issuer.paths.append(self.path)
        if self.path != "/jwks":
            document = issuer.documents.get(self.path)
            self.answer(200 if document else 404, json.dumps(document).encode())
            return
        issuer.fetches += 1
        issuer.answering.wait(30)
        keys = [*issuer.junk, *(key.as_dict(private=False) for key in issuer.keys)]
        self.answer(issuer.status, issuer.body or json.dumps({"keys": keys}).encode())

    def do_POST(self):
        issuer = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        issuer.questions.append((form, self.headers["Authorization"]))
        issuer.answering.wait(30)
        if self.path == "/tokeninfo":
            claims = issuer.opaque.get(form.get("access_token"))
            self.answer(200 if claims else 400, json.dumps(claims or {"error": "invalid"}).encode())
        else:
            claims = issuer.opaque.get(form.get("token"), {"active": False})
            self.answer(issuer.status, issuer.body or json.dumps(claims).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Issuer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.origin = f"https://localhost:{self.server_port}"
        self.url = f"{self.origin}/jwks"
        # Metadata by its path, and what introspection says by token.
        self.documents, self.opaque = {}, {}
        self.paths, self.questions = [], []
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

    def publish(self, path, issuer, **changes):
        endpoints = {"jwks_uri": self.url, "introspection_endpoint": f"{self.origin}/introspect"}
        self.documents[path] = {"issuer": issuer, **endpoints, **changes}

    def token(self, key=None, header=None, **changes):
        """A claim that is changed to `None` is left out."""
        key = key or self.keys[0]
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 10**6}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        algorithm = {"EC": "ES256", "RSA": "RS256"}[key.key_type]
        header = {"alg": algorithm, **({"kid": key.kid} if key.kid else {}), **(header or {})}
        registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
        return jws.serialize_compact(header, json.dumps(claims), key, registry=registry)
