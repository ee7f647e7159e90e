// What a user sees and does in a view. `test_browser.py` runs this.
import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { startHost } from "./host.mjs";

const { chromium, twistd, toolsets, screenshots } = JSON.parse(process.env.PLAN);
const host = await startHost(chromium);
after(host.stop);
const serve = (toolset, mode) => {
  const env = { TEST_ORIGIN: host.origin };
  return host.connect({ command: twistd, args: ["mcp", "--toolset", toolset], env }, mode);
};
const [sqlite, mounted] = await Promise.all([
  serve("twisted_mcp.examples.sqlite", "legacy"),
  serve(toolsets, "auto"),
]);

const PLANETS = "SELECT name, radius_km, year_days FROM planets";
const NUMBERS = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 125)
SELECT 'Item ' || i AS item, i * 37 % 101 - 30 AS change, i / 4.0 AS share FROM n`;
let view;
afterEach(async () => {
  await view.page.close();
  assert.deepEqual(view.errors, []);
});

const query = async (sql, options) => (view = await host.show(sqlite, "query", { sql }, options));
const button = (name) => view.frame.getByRole("button", { name, exact: true });
const texts = (selector) => () => view.frame.locator(`${selector}:visible`).allTextContents();
const column = (number) => texts(`td:nth-child(${number}) div`);
const style = (name) => () => view.frame.evaluate((it) => getComputedStyle(document.body)[it], name);
const heights = async () => [
  await view.frame.evaluate(() => Math.ceil(document.body.getBoundingClientRect().height)),
  (await view.page.locator("iframe").boundingBox()).height,
];
const fits = async () => new Set(await heights()).size === 1;
const fetches = () =>
  view.frame.evaluate((url) => fetch(url).then(() => true, () => false), `${host.origin}/data`);

async function becomes(look, expected) {
  const end = Date.now() + 30_000;
  while (!isDeepStrictEqual(await look(), expected) && Date.now() < end) await sleep(20);
  assert.deepEqual(await look(), expected);
}

async function runSQL(sql) {
  await view.frame.getByLabel("SQL").fill(sql);
  await view.page.keyboard.press("Control+Enter");
}

test("a click sorts up, then down, and then gives the query's order", async () => {
  await query(PLANETS);
  for (const order of [
    "Mercury Mars Venus Earth Jupiter",
    "Jupiter Earth Venus Mars Mercury",
    "Mercury Venus Earth Mars Jupiter",
  ]) {
    await button("radius_km").click();
    await becomes(column(1), order.split(" "));
  }
});

test("the keyboard alone sorts, and keeps its place, and NULL stays last", async () => {
  await query("SELECT found FROM moons");
  await becomes(texts("#status"), ["6 rows"]);
  await view.frame.getByLabel("SQL").focus();
  for (const key of ["Tab", "Tab", "Tab", "Enter", "Space"]) await view.page.keyboard.press(key);
  await becomes(column(1), ["1877", "1877", "1610", "1610", "1610", "NULL"]);
  await becomes(texts("[aria-sort=descending]"), ["found"]);
});

test("it pages, and calls the tool for the rest, which it keeps sorted", async () => {
  await query(NUMBERS);
  await button("Next").click();
  await becomes(texts("#range"), ["11–20 of 100"]);
  await button("share").dblclick();
  await button("Load more").click();
  await becomes(texts("#range"), ["1–10 of 125"]);
  assert.equal((await column(1)())[0], "Item 125");
  assert.deepEqual(view.calls, ["query"]);
  await becomes(texts("#cut"), []);
});

test("markup in a cell, a column's name, a label or an error is text", async () => {
  const markup = "<img src=x onerror=alert(1)><b>bold</b>";
  await query(`SELECT '${markup}' AS "${markup}", 1 AS "<b>n" UNION ALL SELECT '&amp;', 2`);
  const made = () => view.frame.locator("img, b").count();
  await becomes(column(1), [markup, "&amp;"]);
  await becomes(texts("th"), [markup, "<b>n"]);
  assert.equal(await made(), 0);
  await button("Chart").click();
  await becomes(texts(".label"), [markup, "&amp;"]);
  assert.equal(await made(), 0);
  await runSQL(`SELECT * FROM "${markup}"`);
  await becomes(texts("#reason"), [`SQLite: no such table: ${markup}`]);
  assert.equal(await made(), 0);
});

test("a huge integer is exact, and a long value opens", async () => {
  await query("SELECT 9007199254740993, 0.1 + 0.2, 'one' || char(10) || 'two'");
  await becomes(texts("td div"), ["9007199254740993", "0.3", "one …"]);
  await button("Show all").click();
  await becomes(column(3), ["one\ntwo"]);
});

test("bars are in proportion, on either side of zero, and only for columns that suit", async () => {
  await query("SELECT 7 AS id, 'a' AS name, -25 AS gain UNION ALL SELECT 8, 'b', 75");
  await button("Chart").click();
  const bars = (all) => all.map(({ style }) => [style.marginLeft, style.width]);
  assert.deepEqual(await view.frame.locator(".fill").evaluateAll(bars), [["0%", "25%"], ["25%", "75%"]]);
  await runSQL("SELECT name, planet FROM moons");
  await becomes(texts("th"), ["name", "planet"]);
  await becomes(texts("#modes"), []);
});

test("an error can be mended in place, and the model hears of it", async () => {
  await query("SELECT nmae FROM planets");
  await becomes(texts("#reason"), ["SQLite: no such column: nmae"]);
  await runSQL("SELECT name FROM planets WHERE 0");
  await becomes(texts("#empty strong"), ["No rows"]);
  await becomes(texts("#problem"), []);
  await becomes(() => view.told, ["The user now sees the rows of: SELECT name FROM planets WHERE 0"]);
});

test("it waits, and says when the call was cancelled", async () => {
  view = await host.show(sqlite, "query", null);
  await becomes(texts("#status"), ["Running…"]);
  await view.tell("sendToolCancelled", {});
  await becomes(texts("#status"), ["The query was cancelled."]);
});

test("it offers no calls to a host that relays none", async () => {
  await query(NUMBERS, { capabilities: {} });
  await becomes(texts("#status"), ["First 100 rows"]);
  await becomes(texts(":is(#run, #more)"), []);
});

test("it follows the host's theme, colours and size", async () => {
  await query(NUMBERS, { width: 320 });
  await becomes(texts("#range"), ["1–10 of 100"]);
  await becomes(fits, true);
  assert.equal(await view.frame.evaluate(() => document.body.scrollWidth), 320);
  await becomes(style("backgroundColor"), "rgb(255, 255, 255)");
  await view.tell("setHostContext", { theme: "dark", containerDimensions: { maxHeight: 400 } });
  await becomes(style("backgroundColor"), "rgb(27, 28, 31)");
  await becomes(heights, [400, 400]);
  const variables = { "--color-text-primary": "light-dark(#000, #010203)" };
  await view.tell("sendHostContextChange", { styles: { variables } });
  await becomes(style("color"), "rgb(1, 2, 3)");
});

test("its policy allows no network", async () => {
  await query(PLANETS);
  assert.equal(await fetches(), false);
  await becomes(() => view.errors.some((each) => each.includes("Content Security Policy")), true);
  view.errors = [];
});

test("under one of two prefixes it calls its own tool", async () => {
  view = await host.show(mounted, "second_query", { sql: PLANETS });
  await becomes(texts("#status"), ["5 rows"]);
  await runSQL("SELECT count(*) FROM moons");
  await becomes(column(1), ["6"]);
  assert.deepEqual(view.calls, ["second_query"]);
});

test("the manual's view works under a prefix, and reaches the origin that it declares", async () => {
  view = await host.show(mounted, "shop_stock", { sku: "tea" });
  await becomes(texts("output"), ["12"]);
  await button("Add one").click();
  await becomes(texts("output"), ["13"]);
  assert.equal(await fetches(), true);
});

if (screenshots) {
  const odd = `SELECT name, NULL AS note, '<b>' || planet AS markup, found,
  printf('%.60c', 'x') || ' and ' || printf('%.90c', 'y') AS long FROM moons LIMIT 2`;
  const [empty, error] = [`${PLANETS} WHERE 0`, "SELECT nmae FROM planets"];
  const scenes = { table: NUMBERS, chart: PLANETS, signs: NUMBERS, odd, empty, error };
  test("screenshots", async () => {
    for (const [name, sql] of Object.entries(scenes)) {
      for (const theme of ["light", "dark"]) {
        for (const width of [720, 340]) {
          await query(sql, { width, context: { theme } });
          if (["chart", "signs"].includes(name)) await button("Chart").click();
          await becomes(async () => (await texts("#status")())[0] === "Running…", false);
          await becomes(fits, true);
          await view.page.locator("iframe").screenshot({ path: `${screenshots}/${name}-${theme}-${width}.png` });
          await view.page.close();
        }
      }
    }
  });
}
