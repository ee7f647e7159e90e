"""The tools of a file, behind search: `catalog.py FILE twisted_mcp|fastmcp|embedding`."""

import json
import sys
from pathlib import Path

definitions, contender = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]

if contender == "fastmcp":
    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    server = FastMCP("catalog", transforms=[BM25SearchTransform()])
    for each in definitions:
        server.add_tool(Tool(parameters=each.pop("inputSchema"), **each))
    server.run(show_banner=False)
else:
    from twisted_mcp import Server, Toolset, runStdio

    tools, manual = Toolset(), {}
    for each in definitions:
        tools.tool(lambda arguments: "", **each)
    if contender == "embedding":
        exec((Path(__file__).parents[3] / "docs/examples/ranker.py").read_text(), manual)
    runStdio(Server(tools, search=True, ranker=manual.get("rank")))
