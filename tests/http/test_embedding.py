"""The resource in somebody else's Site."""

import gc
import gzip
import json
import weakref
from base64 import b64encode

from klein import Klein
from twisted.cred.checkers import InMemoryUsernamePasswordDatabaseDontUse
from twisted.cred.portal import IRealm, Portal
from twisted.internet.defer import Deferred
from twisted.web.guard import BasicCredentialFactory, HTTPAuthSessionWrapper
from twisted.web.resource import EncodingResourceWrapper, IResource, Resource
from twisted.web.server import GzipEncoderFactory, Site
from zope.interface import implementer

from twisted_mcp import Caller, Toolset
from twisted_mcp.web import LimitedRequest, MCPResource

from .listener.test_limits import chunk, inChunks
from .memory import HTTPCase


class Embedded(HTTPCase):
    def host(self, root, **options):
        self.site = Site(root, timeout=None, reactor=self.clock, **options)
        return self.client()

    def hostAtMCP(self, resource, **options):
        root = Resource()
        root.putChild(b"mcp", resource)
        return self.host(root, **options)


class AnySite(Embedded):
    def test_it_works_at_any_path_and_nothing_is_below_it(self):
        root, api = Resource(), Resource()
        root.putChild(b"api", api)
        api.putChild(b"agents", MCPResource(self.makeServer()))
        self.host(root)
        for path in ("/api/agents", "/api/agents/"):
            for client in self.eras(path=path):
                self.assertEqual(client.add().text, "3")
        self.assertRefused(self.client(path="/api/agents/x").add(), 404, "below")

    def test_it_can_be_the_root(self):
        self.assertEqual(self.host(MCPResource(self.makeServer())).add(path="/").text, "3")

    def test_a_get_stream_that_comes_first_after_a_restart_starts_the_server(self):
        client = self.hostAtMCP(MCPResource(self.makeServer())).initialize()
        client.site = self.hostAtMCP(MCPResource(self.makeServer())).site
        stream = client.listen()
        self.server.notifyToolsChanged()
        self.assertEqual(len(stream.notices), 1)

    def test_a_failed_start_is_told_to_every_request(self):
        tools = Toolset()
        tools.startup(lambda: 1 / 0)
        client = self.hostAtMCP(MCPResource(self.makeServer(tools)))
        for _ in range(2):
            self.assertRefused(client.add(), 503, "failed to start")
        self.assertEqual(len(self.flushLoggedErrors(ZeroDivisionError)), 1)

    def test_closing_the_server_ends_its_streams_and_refuses_more(self):
        client = self.hostAtMCP(MCPResource(self.makeServer()))
        streams = [each.listen() for each in self.eras()]
        self.server.close()
        self.wait(1)
        self.assertTrue(all(each.ended for each in streams))
        self.assertRefused(client.add(), 503, "shutting down")

    def test_a_stored_body_over_the_limit_is_not_parsed(self):
        client = self.hostAtMCP(MCPResource(self.makeServer(maxLineBytes=200_000)))
        self.assertEqual(client.add(size=200_000).text, "3")
        self.assertRefused(client.add(size=200_001), 413, "maxLineBytes")

    def test_limited_request_refuses_a_body_before_it_is_stored(self):
        class Small(LimitedRequest):
            maxBodyBytes = 1000

        client = self.hostAtMCP(MCPResource(self.makeServer()), requestFactory=Small)
        self.assertEqual(client.add(size=1000).text, "3")
        self.assertEqual(inChunks(client, 1000).write(chunk(b"")).status, 200)
        declared = client.send("POST", headers={"Content-Length": 1001})
        for response, rest in ((declared, b"x" * 1001), (inChunks(client, 1001), chunk(b""))):
            self.assertRefused(response, 413, "1000 bytes (maxBodyBytes)")
            self.assertTrue(response.write(rest).closed)
            self.assertEqual(response.raw.count(b"HTTP/1.1"), 1)

    def test_under_gzip_events_flow_at_once_and_whole_answers_are_compressed(self):
        wrapper = EncodingResourceWrapper(MCPResource(self.makeServer()), [GzipEncoderFactory()])
        self.hostAtMCP(wrapper)
        for client in self.eras():
            client.headers["Accept-Encoding"] = "gzip"
            self.assertEqual(json.loads(gzip.decompress(client.add().body))["jsonrpc"], "2.0")
            response = client.call("wait")
            self.desk.calls[-1].progress(1)
            self.assertEqual(response.notices, ["notifications/progress"])
            self.desk.waiting[-1].callback("done")
            self.assertEqual((response.text, response.ended), ("done", True))
            self.assertNotIn("content-encoding", response.headers)


class InKlein(Embedded):
    def route(self, view):
        app = Klein()
        app.route("/mcp", branch=True, strict_slashes=False)(view)
        return self.host(app.resource())

    def test_a_route_serves_both_eras_with_streams(self):
        resource = MCPResource(self.makeServer())
        self.route(lambda request: resource)
        for client in self.eras():
            response = client.call("wait", path="/mcp/")
            self.desk.calls[-1].progress(1)
            self.desk.waiting[-1].callback("done")
            self.assertEqual((len(response.notices), response.text), (1, "done"))

    def test_a_disconnect_cancels(self):
        resource = MCPResource(self.makeServer())
        self.route(lambda request: resource).call("wait").disconnect()
        self.assertEqual(self.desk.cancelled, 1)

    def test_a_resource_made_for_each_request_shares_sessions_and_leaks_nothing(self):
        server = self.makeServer()
        made = []

        def make(request):
            made.append(weakref.ref(resource := MCPResource(server)))
            return resource

        client = self.route(make).initialize()
        stream = client.listen("note://a")
        server.notifyResourceUpdated("note://a")
        self.assertEqual(len(stream.notices), 1)
        client.add()
        gc.collect()
        self.assertEqual([each() for each in made[:2]], [None, None])

    def test_a_client_that_left_before_the_route_answered_starts_nothing(self):
        resource, routing = MCPResource(self.makeServer()), Deferred(lambda d: d.callback(resource))
        self.route(lambda request: routing).call("wait").disconnect()
        self.assertEqual(self.desk.calls, [])


@implementer(IRealm)
class Realm:
    def __init__(self, resource):
        self.resource = resource

    def requestAvatar(self, name, mind, *interfaces):
        return IResource, self.resource.forCaller(Caller(name.decode())), lambda: None


def basic(login):
    return {"Authorization": "Basic " + b64encode(login).decode()}


class WithCred(Embedded):
    def setUp(self):
        super().setUp()
        users = InMemoryUsernamePasswordDatabaseDontUse()
        users.addUser(b"ann", b"a")
        users.addUser(b"bob", b"b")
        portal = Portal(Realm(MCPResource(self.makeServer())), [users])
        self.hostAtMCP(HTTPAuthSessionWrapper(portal, [BasicCredentialFactory(b"desk")]))

    def test_the_avatar_is_the_caller(self):
        for client in self.eras(headers=basic(b"ann:a")):
            self.assertEqual(client.call("whoami", path="/mcp/").text, "ann")
            self.assertEqual(client.add(basic(b"ann:wrong")).status, 401)

    def test_a_session_belongs_to_its_avatar(self):
        client = self.client(headers=basic(b"ann:a")).initialize()
        self.assertEqual(client.add(basic(b"bob:b")).status, 404)

    def test_a_name_is_not_a_caller(self):
        self.assertRaises(TypeError, MCPResource(self.server).forCaller, "ann")
