"""An MCP endpoint inside a Buildbot master."""

from buildbot.process.results import Results
from buildbot.util.service import BuildbotService
from twisted.internet.task import deferLater

from twisted_mcp import Call, Link, Result, Server, ToolError, Toolset
from twisted_mcp.web import HTTPService, MCPResource


class MCP(BuildbotService):
    name = "mcp"
    tools = Toolset("buildbot")

    def checkConfig(self, endpoint):
        self.endpoint = endpoint

    def setServiceParent(self, parent):
        self.addService(HTTPService(MCPResource(Server(self.tools)), self.endpoint))
        return super().setServiceParent(parent)

    @tools.tool(readOnly=True)
    async def listBuilders(self) -> list[str]:
        """The names of the builders."""
        return [builder["name"] for builder in await self.master.data.get(("builders",))]

    @tools.tool(task="optional")
    async def forceBuild(self, builder: str, call: Call) -> Result[dict[str, int | str]]:
        """Run a build, wait for its end, and link to its logs."""
        if builder not in await self.listBuilders():
            raise ToolError(f"there is no builder {builder!r}")
        data = self.master.data
        arguments = {"builderNames": [builder], "owner": "mcp"}
        _, requests = await data.control("force", arguments, ("forceschedulers", "force"))
        [request] = requests.values()
        build, steps = None, []
        while build is None or not build["complete"]:
            await deferLater(self.master.reactor, 0.2)
            for build in await data.get(("buildrequests", request, "builds")):
                steps = await data.get(("builds", build["buildid"], "steps"))
                if steps:
                    call.progress(
                        len(steps), message=f"build {build['buildid']}: {steps[-1]['name']}"
                    )
        logs = [
            Link(f"buildbot://logs/{log['logid']}", f"{step['name']}: {log['name']}")
            for step in steps
            for log in await data.get(("steps", step["stepid"], "logs"))
        ]
        outcome = {"build": build["buildid"], "result": Results[build["results"]]}
        return Result([f"Build {outcome['build']}: {outcome['result']}", *logs], outcome)

    @tools.tool(destructive=True)
    async def stopBuild(self, build: int, call: Call) -> str:
        """Stop a running build, if the user agrees."""
        await call.ask(f"Stop build {build}?")
        await self.master.data.control("stop", {"reason": "stopped over MCP"}, ("builds", build))
        return f"Build {build} is stopping."

    @tools.resource("buildbot://logs/{log}")
    async def log(self, log: int) -> str | None:
        """The text of a step's log."""
        found = await self.master.data.get(("logs", log, "raw"))
        return found["raw"] if found else None
