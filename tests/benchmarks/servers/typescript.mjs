// The benchmark's tools on the official TypeScript SDK.
import { setTimeout } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const text = (text) => ({ content: [{ type: "text", text }] });
const row = z.object({ id: z.int(), name: z.string(), score: z.number() });

serveStdio(() => {
  const server = new McpServer({ name: "benchmark", version: "1" });
  const structured = (name, input, output, work) =>
    server.registerTool(
      name,
      { inputSchema: z.object(input), outputSchema: z.object({ result: output }) },
      (given) => {
        const result = work(given);
        return { ...text(JSON.stringify(result)), structuredContent: { result } };
      },
    );
  structured("add", { a: z.int(), b: z.int() }, z.int(), ({ a, b }) => a + b);
  structured("length", { text: z.string() }, z.int(), ({ text }) => text.length);
  structured("rows", { count: z.int() }, z.array(row), ({ count }) =>
    Array.from({ length: count }, (_, id) => ({ id, name: `row ${id}`, score: id + 0.5 })),
  );
  server.registerTool("sleep", { inputSchema: z.object({ seconds: z.number() }) }, ({ seconds }) =>
    setTimeout(seconds * 1000, text("slept")),
  );
  return server;
});
