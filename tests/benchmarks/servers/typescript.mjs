// The benchmark's tools on the official TypeScript SDK: typescript.mjs [PORT]
import { setTimeout } from "node:timers/promises";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const text = (text) => ({ content: [{ type: "text", text }] });
const row = z.object({ id: z.int(), name: z.string(), score: z.number() });
const shape = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("circle"), radius: z.number() }),
  z.object({ kind: z.literal("square"), side: z.number() }),
]);

const structured = (input, output, work) => [
  { inputSchema: z.object(input), outputSchema: z.object({ result: output }) },
  (given) => {
    const result = work(given);
    return { ...text(JSON.stringify(result)), structuredContent: { result } };
  },
];

// Made once, since over HTTP the SDK asks for a new server for each request.
const tools = {
  add: structured({ a: z.int(), b: z.int() }, z.int(), ({ a, b }) => a + b),
  length: structured({ text: z.string() }, z.int(), ({ text }) => text.length),
  tally: structured({ shapes: z.array(shape) }, z.int(), ({ shapes }) => shapes.length),
  rows: structured({ count: z.int() }, z.array(row), ({ count }) =>
    Array.from({ length: count }, (_, id) => ({ id, name: `row ${id}`, score: id + 0.5 })),
  ),
  sleep: [
    { inputSchema: z.object({ seconds: z.number() }) },
    ({ seconds }) => setTimeout(seconds * 1000, text("slept")),
  ],
};

function makeServer() {
  const server = new McpServer({ name: "benchmark", version: "1" });
  for (const [name, tool] of Object.entries(tools)) server.registerTool(name, ...tool);
  return server;
}

if (process.argv[2]) {
  const { createServer } = await import("node:http");
  const { toNodeHandler } = await import("@modelcontextprotocol/node");
  createServer(toNodeHandler(createMcpHandler(makeServer))).listen(process.argv[2], "127.0.0.1");
} else {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(makeServer);
}
