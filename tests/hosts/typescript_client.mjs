// Lists and calls tools with the official TypeScript client. Run from where it is installed.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const plan = JSON.parse(process.argv.at(-1));
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode: plan.mode } });
await client.connect(new StdioClientTransport(plan.launch));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const [name, given] of plan.calls) {
  results.push(await client.callTool({ name, arguments: given }));
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, results }));
await client.close();
