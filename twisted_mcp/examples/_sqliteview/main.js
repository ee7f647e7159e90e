// What the view shows just now, and what the host and the user do to change that.
const MAX_ROWS = 1000;
const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((it) => [it.id, it]));
const state = { asked: {}, prefix: "", busy: true, rows: null, problem: null, chart: false };

const host = new Host({
  "ui/notifications/tool-input": ({ arguments: given = {} }) => {
    state.asked = given;
    page.sql.value = given.sql ?? "";
    fitEditor();
  },
  "ui/notifications/tool-result": (result) => {
    // Under a mount, or through a gateway, the tools' names have this before them.
    state.prefix = result._meta?.["twisted-mcp/prefix"] ?? "";
    show(result);
  },
  "ui/notifications/tool-cancelled": () => settle(null, null),
});

function show(result) {
  if (!result.isError) return settle(Rows.from(result), null);
  settle(null, (result.content ?? []).map((part) => part.text ?? "").join("\n"));
}

function settle(rows, problem) {
  if (rows && String(rows.columns) === String(state.rows?.columns)) rows.sort(state.rows.order);
  const chosen = page.measure.value;
  const options = (rows?.measures ?? []).map((at) => new Option(rows.columns[at], at));
  page.measure.replaceChildren(...options);
  if (options.some((option) => option.value === chosen)) page.measure.value = chosen;
  Object.assign(state, { rows, problem, busy: false });
  draw();
}

async function run(asked) {
  if (state.busy || !host.capabilities.serverTools || !asked.sql.trim()) return;
  Object.assign(state, { asked, busy: true });
  draw();
  try {
    show(await host.request("tools/call", { name: `${state.prefix}query`, arguments: asked }));
  } catch (error) {
    settle(null, error.message);
  }
  if (state.rows && host.capabilities.updateModelContext) {
    const content = [{ type: "text", text: `The user now sees the rows of: ${asked.sql}` }];
    host.request("ui/update-model-context", { content }).catch(console.warn);
  }
}

function summary({ busy, rows, problem }) {
  if (busy) return "Running…";
  if (!rows) return problem === null ? "The query was cancelled." : "";
  if (rows.count === 0) return "";
  const count = `${rows.count.toLocaleString("en")} ${rows.count === 1 ? "row" : "rows"}`;
  return rows.truncated ? `First ${count}` : count;
}

function draw() {
  const { busy, rows, problem } = state;
  const canCall = Boolean(host.capabilities.serverTools);
  const canChart = rows?.measures.length > 0;
  const isChart = canChart && state.chart;
  page.sql.readOnly = page.run.hidden = !canCall;
  // Not `disabled`, which would take the keyboard's focus from a button that was just pressed.
  page.run.ariaDisabled = page.more.ariaDisabled = page.results.ariaBusy = busy;
  page.status.textContent = summary(state);
  page.status.parentElement.hidden = !page.status.textContent;
  page.problem.hidden = problem === null;
  page.reason.textContent = problem;
  page.modes.hidden = !canChart;
  page.measure.hidden = !isChart;
  page.asTable.ariaPressed = !isChart;
  page.asChart.ariaPressed = isChart;
  page.empty.hidden = rows?.count !== 0;
  page.results.hidden = !rows?.columns.length;
  page.cut.hidden = !rows?.truncated;
  // With fewer rows than were asked for, it was their size that cut them short.
  page.more.hidden = !canCall || rows?.count >= MAX_ROWS || (!busy && rows?.count < state.asked.limit);
  page.pager.hidden = !(rows?.pages > 1);
  if (!rows) return;
  const drawn = isChart ? drawChart(rows, Number(page.measure.value)) : drawTable(rows, sortBy);
  page.results.replaceChildren(drawn);
  page.range.textContent = `${rows.first + 1}–${rows.first + rows.shown.length} of ${rows.count}`;
  page.previous.ariaDisabled = rows.page === 0;
  page.next.ariaDisabled = rows.page === rows.pages - 1;
}

function sortBy(column) {
  state.rows.cycle(column);
  draw();
  page.results.querySelectorAll("th button")[column].focus();
}

function turn(step) {
  state.rows.turn(step);
  draw();
  page.results.scrollTop = 0;
}

function chart(isWanted) {
  state.chart = isWanted;
  draw();
}

function fitEditor() {
  const { sql } = page;
  // A scroll bar would take room from the text while that is measured.
  Object.assign(sql.style, { height: "0", overflow: "hidden" });
  const height = `${sql.scrollHeight + sql.offsetHeight - sql.clientHeight}px`;
  Object.assign(sql.style, { height, overflow: "" });
}

page.run.onclick = () => run({ ...state.asked, sql: page.sql.value });
page.more.onclick = async () => {
  await run({ ...state.asked, limit: MAX_ROWS });
  if (!page.more.offsetParent) page.results.focus();
};
page.previous.onclick = () => turn(-1);
page.next.onclick = () => turn(+1);
page.asTable.onclick = () => chart(false);
page.asChart.onclick = () => chart(true);
page.measure.onchange = draw;
page.sql.oninput = fitEditor;
page.sql.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) page.run.click();
};
addEventListener("resize", fitEditor);

await host.open({ name: "twisted_mcp SQLite", version: "1" });
draw();
fitEditor();
