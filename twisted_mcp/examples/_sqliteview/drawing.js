// A page of rows as a table or as a chart. Values go in as text nodes, and so never as markup.
const PREVIEW = /^[^\n]{0,40}/u;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function textOf(cell) {
  if (cell === null) return "NULL";
  // Fifteen digits hide the noise that sums of fractions leave.
  const isFraction = typeof cell === "number" && !Number.isInteger(cell);
  return String(isFraction ? Number(cell.toPrecision(15)) : cell);
}

// What to put, unseen, after a number so that the decimal points of a column line up.
function paddingFor(rows, column) {
  const fraction = (cell) => textOf(cell).match(/\.\d+$/)?.[0].length ?? 0;
  const longest = Math.max(0, ...rows.shown.map((row) => fraction(row[column])));
  const zeros = rows.numeric[column] && longest <= 5 ? ".0000".slice(0, longest) : "";
  return (cell) => (cell === null ? "" : zeros.slice(fraction(cell)));
}

function drawTable(rows, sortBy) {
  const kind = (at) => ({ className: rows.numeric[at] ? "number" : "" });
  const headings = rows.columns.map((name, at) => {
    const label = element("span", {}, name);
    const button = element("button", { title: `Sort by ${name}`, onclick: () => sortBy(at) }, label);
    const heading = element("th", { scope: "col", ...kind(at) }, button);
    if (rows.order?.column === at) {
      heading.setAttribute("aria-sort", rows.order.sign > 0 ? "ascending" : "descending");
    }
    return heading;
  });
  const paddings = rows.columns.map((_, at) => paddingFor(rows, at));
  const cellAt = (cell, at) => element("td", kind(at), ...drawCell(cell, paddings[at](cell)));
  const lines = rows.shown.map((row) => element("tr", {}, ...row.map(cellAt)));
  const head = element("thead", {}, element("tr", {}, ...headings));
  return element("table", {}, head, element("tbody", {}, ...lines));
}

function drawCell(cell, padding) {
  const whole = textOf(cell);
  const [start] = whole.match(PREVIEW);
  const text = element("div", { className: cell === null ? "null" : "", dir: "auto" }, whole);
  text.dataset.pad = padding;
  if (start === whole) return [text];
  const button = element("button", { onclick: () => open(text.textContent !== whole) });
  const open = (isOpen) => {
    text.textContent = isOpen ? whole : `${start} …`;
    button.textContent = isOpen ? "Show less" : "Show all";
  };
  open(false);
  return [text, button];
}

function drawChart(rows, measure) {
  const [least, most] = rows.extent(measure);
  const percent = (length) => `${(100 * length) / (most - least || 1)}%`;
  const padding = paddingFor(rows, measure);
  const bars = rows.shown.map((row) => {
    const value = Number(row[measure]);
    const fill = element("div", { className: value < 0 ? "fill negative" : "fill", hidden: !value });
    fill.style.marginLeft = percent(Math.min(value, 0) - least);
    fill.style.width = percent(Math.abs(value));
    const part = (name, cell) => {
      const className = cell === null ? `${name} null` : name;
      return element("span", { className, title: textOf(cell) }, textOf(cell));
    };
    const track = element("div", { className: "track" }, fill);
    const figure = part("value", row[measure]);
    figure.dataset.pad = padding(row[measure]);
    return element("li", {}, part("label", row[rows.label]), track, figure);
  });
  const ariaLabel = `${rows.columns[measure]} by ${rows.columns[rows.label]}`;
  return element("ul", { className: "chart", ariaLabel }, ...bars);
}
