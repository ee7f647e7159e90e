// Lists and calls tools with the official TypeScript client. Run from where it is installed.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const plan = JSON.parse(process.argv.at(-1));
const capabilities = plan.answer ? { elicitation: { form: {} }, sampling: {} } : {};
const client = new Client({ name: "tests", version: "1" }, { capabilities, versionNegotiation: { mode: plan.mode } });
if (plan.answer) {
  client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { value: plan.answer } }));
  client.setRequestHandler("sampling/createMessage", ({ params }) => (
    { role: "assistant", content: params.messages[0].content, model: "echo" }
  ));
}
await client.connect(new StdioClientTransport(plan.launch));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const [name, given] of plan.calls) {
  results.push(await client.callTool({ name, arguments: given }));
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, results }));
await client.close();
