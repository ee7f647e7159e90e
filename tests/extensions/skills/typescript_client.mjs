// Reads every file of every skill with the official TypeScript client, which verifies each.
import { Client } from "@modelcontextprotocol/client";
import { SkillsClient } from "@modelcontextprotocol/client/ext/skills";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const plan = JSON.parse(process.argv.at(-1));
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode: plan.mode } });
await client.connect(new StdioClientTransport(plan.launch));
const skills = new SkillsClient(client);
const found = {};
for (const skill of (await skills.list()).skills) {
  const root = skill.uri.replace("/SKILL.md", "");
  const files = await Promise.all(skill.resources.map((file) => skills.read(skill, file.uri)));
  await skills.get(skill.uri);
  found[root] = {
    frontmatter: (await skills.read(skill)).frontmatter,
    verified: files.filter((file) => file.verified).length,
    children: (await skills.readDirectory(root)).resources.map((each) => each.name),
  };
}
console.log(JSON.stringify(found));
await client.close();
