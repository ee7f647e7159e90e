"""What a port leaves of the official SDK and of FastMCP, with their real classes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Annotated

import mcp.types as sdk
import pydantic
import pytest
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp.server.mcpserver.prompts.base import AssistantMessage
from mcp.shared.exceptions import MCPError

import twisted_mcp
from twisted_mcp import Call, Toolset

from ..schema.case import definition, giving, serve
from ..support.programs import ROOT, peer
from ..support.systems import notOnWindows
from ..support.wire import Wire, textOf

TEXT = sdk.TextContent(type="text", text="hi")
PICTURE = {"type": "image", "data": "aGk=", "mimeType": "image/png"}


class Count(pydantic.BaseModel):
    n: int


@pytest.mark.parametrize("annotation", [sdk.CallToolResult, object, str, Count])
def test_an_error_stays_an_error(annotation):
    result = giving(annotation, sdk.CallToolResult(content=[TEXT], is_error=True)).call("give")
    assert (result["isError"], textOf(result)) == (True, "hi")


def test_a_result_keeps_its_structure_and_its_meta_and_may_promise_a_schema():
    value = sdk.CallToolResult(content=[TEXT], structured_content={"n": 1}, _meta={"a/b": None})
    wire = giving(Annotated[sdk.CallToolResult, Count], value)
    result = wire.call("give")
    assert (result["structuredContent"], result["_meta"]["a/b"]) == ({"n": 1}, None)
    assert definition(wire)["outputSchema"]["required"] == ["n"]


@pytest.mark.parametrize("annotation", [object, list, list[sdk.TextContent | Image | dict]])
def test_content_stays_content(annotation):
    wire = giving(annotation, [TEXT, Image(data=b"hi", format="png"), {"n": 1}])
    content = wire.call("give")["content"]
    assert content == [{"type": "text", "text": "hi"}, PICTURE, {"type": "text", "text": '{"n":1}'}]


def test_our_own_content_stays_content_in_a_bare_list_and_is_sent_once():
    result = giving(list, ["a", twisted_mcp.Image(b"hi", "png")]).call("give")
    assert (result["content"][1], result["structuredContent"]) == (PICTURE, {"result": ["a"]})


def test_their_errors_show_their_text():
    tools = Toolset()

    @tools.tool
    def fail(coded: bool) -> None:
        raise MCPError(4001, "closed", {"until": 9}) if coded else ToolError("no such order")

    @tools.resource("a:b")
    def read() -> str:
        raise ResourceError("it is locked")

    wire = Wire([tools])
    assert textOf(wire.call("fail", coded=False)) == "no such order"
    error = wire.error("tools/call", name="fail", arguments={"coded": True})
    assert error == {"code": 4001, "message": "closed", "data": {"until": 9}}
    assert wire.error("resources/read", uri="a:b")["message"] == "it is locked"


def test_messages_and_resource_contents():
    tools = Toolset()
    messages = [AssistantMessage("hi"), {"role": "user", "content": "hi"}, TEXT]
    tools.prompt(lambda: messages, name="list")
    whole = sdk.GetPromptResult(description="D", messages=[{"role": "user", "content": TEXT}])
    tools.prompt(lambda: whole, name="whole")
    blob = sdk.BlobResourceContents(uri="a:c", blob="aGk=", mime_type="a/b")
    tools.resource("a:b", name="b")(lambda: sdk.ReadResourceResult(contents=[blob]))
    wire = Wire([tools])
    turns = wire.result("prompts/get", name="list")["messages"]
    assert [each["role"] for each in turns] == ["assistant", "user", "user"]
    assert {each["content"]["text"] for each in turns} == {"hi"}
    assert wire.result("prompts/get", name="whole")["description"] == "D"
    [contents] = wire.result("resources/read", uri="a:b")["contents"]
    assert contents == {"uri": "a:c", "mimeType": "a/b", "blob": "aGk="}


def test_a_context_never_enters_a_schema():
    def required(ctx: Context): ...

    def optional(text: str, ctx: Context | None = None):
        return repr(ctx)

    with pytest.raises(TypeError, match=r"take a twisted_mcp\.Call"):
        serve(required)
    with pytest.warns(UserWarning, match='"ctx" keeps its default'):
        wire = serve(optional)
    assert list(definition(wire)["inputSchema"]["properties"]) == ["text"]
    assert textOf(wire.call("optional", text="")) == "None"


def test_awaiting_a_log_or_a_report_is_harmless():
    async def chatty(call: Call) -> str:
        assert (await call.log("a"), await call.progress(1)) == (None, None)
        return call.log("b") or "done"

    for blocking in (False, True):
        assert textOf(serve(chatty, blocking=blocking).call("chatty")) == "done"


FASTMCP = """
import json
from fastmcp import Context
from fastmcp.dependencies import CurrentContext, Depends
from fastmcp.exceptions import ToolError
from fastmcp.prompts import Message, PromptResult
from fastmcp.resources import ResourceContent, ResourceResult
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import File, Image
from twisted_mcp._toolset import portedvalues, porting
from twisted_mcp._wire.blocks import turns
from twisted_mcp._wire.content import block

result = porting.toolValue(ToolResult([Image(data=b"hi")], {"n": 1}), None)
print(json.dumps([
    [block(result.content[0]), result.structured],
    block(porting.toolValue(File(data=b"hi", format="pdf"), None))["resource"]["blob"],
    turns(portedvalues.promptValue(PromptResult([Message("hi", "assistant")]))[0]),
    portedvalues.resourceValue(ResourceResult([ResourceContent("hi")]), "a:b")[0].data,
    repr(porting.errorOf(ToolError("no"))),
    [porting.isContext(Context), *map(porting.isInjection, (CurrentContext(), Depends(dict)))],
]))
"""


@notOnWindows("that peer is installed only for Linux")
def test_the_classes_of_fastmcp():
    # That environment has our dependencies for the peers' Python, which may not be this one.
    [ours] = Path(peer("buildbot/lib")).glob("*/site-packages")
    # After the peer's own packages, so that it takes from us only what it lacks.
    prelude = f"import sys; sys.path += {[str(ROOT), str(ours)]!r}"
    done = subprocess.run(
        [peer("mcp2/bin/python"), "-c", prelude + FASTMCP],
        env=os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [
        [PICTURE, {"n": 1}],
        "aGk=",
        [{"role": "assistant", "content": {"type": "text", "text": "hi"}}],
        "hi",
        "ToolError('no')",
        [True] * 3,
    ]
