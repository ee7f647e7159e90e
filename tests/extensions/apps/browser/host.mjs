// A host that shows views: the official client, and Chromium with `page.mjs`. All is on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { build } from "esbuild";
import { chromium } from "playwright-core";

const MIME_TYPE = "text/html;profile=mcp-app";
const QUIET = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-breakpad",
  "--disable-domain-reliability",
  "--disable-sync",
  "--metrics-recording-only",
  "--no-pings",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const PAGE = `<!doctype html><body style="margin:0">
  <iframe sandbox="allow-scripts" style="display:block;width:100%;border:0"></iframe>
  <script type="module" src="/page.js"></script>`;

function policyOf({ connectDomains = [], resourceDomains = [] } = {}) {
  const sources = resourceDomains.join(" ");
  return [
    "default-src 'none'",
    `script-src 'unsafe-inline' ${sources}`,
    `style-src 'unsafe-inline' ${sources}`,
    `img-src data: ${sources}`,
    `connect-src ${connectDomains.join(" ") || "'none'"}`,
  ].join("; ");
}

export async function startHost(executablePath) {
  const entryPoints = [`${import.meta.dirname}/page.mjs`];
  const bundle = await build({ entryPoints, bundle: true, write: false, format: "esm" });
  const served = {
    "/": [PAGE, { "content-type": "text/html" }],
    "/page.js": [bundle.outputFiles[0].text, { "content-type": "text/javascript" }],
  };
  const site = createServer((request, response) => {
    const [body, headers] = served[request.url] ?? ["data", { "access-control-allow-origin": "*" }];
    response.writeHead(200, headers).end(body);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${site.address().port}`;
  const ignoreDefaultArgs = ["--hide-scrollbars"];
  const browser = await chromium.launch({ executablePath, args: QUIET, ignoreDefaultArgs });
  const clients = [];

  async function connect(launch, mode) {
    const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [MIME_TYPE] } };
    const options = { capabilities: { extensions }, versionNegotiation: { mode } };
    const client = new Client({ name: "tests", version: "1" }, options);
    clients.push(client);
    await client.connect(new StdioClientTransport(launch));
    return client;
  }

  // Shows the view of a tool and, unless `given` is null, the result of calling it with that.
  async function show(client, name, given, options = {}) {
    const { width = 720, capabilities = { serverTools: {}, updateModelContext: {} } } = options;
    const tool = (await client.listTools()).tools.find((each) => each.name === name);
    const [view] = (await client.readResource({ uri: tool._meta.ui.resourceUri })).contents;
    const policy = policyOf(view._meta?.ui?.csp);
    served["/view"] = [view.text, { "content-type": view.mimeType, "content-security-policy": policy }];

    const page = await browser.newPage({ viewport: { width, height: 900 } });
    const seen = { calls: [], told: [], errors: [] };
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("console", (line) => line.type() === "error" && seen.errors.push(line.text()));
    await page.exposeFunction("callTool", (params) => {
      seen.calls.push(params.name);
      return client.callTool({ name: params.name, arguments: params.arguments });
    });
    await page.exposeFunction("tellModel", ({ content }) => (seen.told.push(content[0].text), {}));
    await page.goto(origin);
    const hostContext = { theme: "light", ...options.context };
    await page.evaluate((it) => window.mountView(it), { url: "/view", capabilities, hostContext });
    const tell = (method, params) =>
      page.evaluate(([method, text]) => window.bridge[method](JSON.parse(text)), [method, JSON.stringify(params)]);
    if (given !== null) {
      await tell("sendToolInput", { arguments: given });
      await tell("sendToolResult", await client.callTool({ name, arguments: given }));
    }
    return { page, frame: page.frames()[1], tell, ...seen };
  }

  async function stop() {
    await Promise.all([browser.close(), ...clients.map((client) => client.close())]);
    site.close();
  }

  return { origin, connect, show, stop };
}
