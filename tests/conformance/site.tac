"""The suite's fixtures as a resource in an ordinary Site, on the port in SITE_PORT."""

import os
import sys

from twisted.application.service import Application
from twisted.application.strports import service
from twisted.web.resource import Resource
from twisted.web.server import Site

from twisted_mcp import Server
from twisted_mcp.web import MCPResource

sys.path.insert(0, "")
from tests.conformance.toolset import tools

server = Server(tools)
root = Resource()
root.putChild(b"mcp", MCPResource(server))

application = Application("conformance")
server.setServiceParent(application)
endpoint = f"tcp:{os.environ['SITE_PORT']}:interface=127.0.0.1"
service(endpoint, Site(root)).setServiceParent(application)
