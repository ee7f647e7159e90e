// The rows of one result: their order, their pages, and what of them can be charted.
const PAGE_SIZE = 10;
const collator = new Intl.Collator(undefined, { numeric: true });
const isNumber = (cell) => typeof cell === "number" || typeof cell === "bigint";

class Rows {
  #given;
  #sorted;
  order = null;
  page = 0;

  constructor({ columns, rows, truncated }) {
    this.columns = columns;
    this.truncated = truncated;
    this.count = rows.length;
    this.pages = Math.ceil(rows.length / PAGE_SIZE);
    this.#given = this.#sorted = rows;
    this.numeric = columns.map(
      (_, at) =>
        rows.some((row) => isNumber(row[at])) &&
        rows.every((row) => row[at] === null || isNumber(row[at])),
    );
    // The first column of text names the bars. If all are numbers, as with years, the first does.
    const isText = (_, at) => rows.some((row) => typeof row[at] === "string");
    this.label = Math.max(columns.findIndex(isText), 0);
    const isMeasure = (at) => at !== this.label && this.numeric[at] && !isKey(columns[at]);
    this.measures = rows.length > 1 ? [...columns.keys()].filter(isMeasure) : [];
  }

  // The text has the same rows as `structuredContent`, in which the host has already rounded any
  // integer past 2**53.
  static from(result) {
    const exact = (_, value, { source } = {}) =>
      /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
    try {
      return new Rows(JSON.parse(result.content[0].text, exact));
    } catch {
      return new Rows(result.structuredContent);
    }
  }

  get first() {
    return this.page * PAGE_SIZE;
  }

  get shown() {
    return this.#sorted.slice(this.first, this.first + PAGE_SIZE);
  }

  turn(step) {
    this.page = Math.min(Math.max(this.page + step, 0), this.pages - 1);
  }

  // Ascending, then descending, then as the query gave them.
  cycle(column) {
    const sign = this.order?.column === column ? this.order.sign : 0;
    this.sort(sign < 0 ? null : { column, sign: sign ? -1 : 1 });
  }

  sort(order) {
    this.order = order;
    this.page = 0;
    const byOrder = (a, b) => compare(a[order.column], b[order.column], order.sign);
    this.#sorted = order ? [...this.#given].sort(byOrder) : this.#given;
  }

  // Of all pages, so that their bars compare, and always with zero.
  extent(column) {
    const values = this.#given.map((row) => Number(row[column]));
    return [Math.min(0, ...values), Math.max(0, ...values)];
  }
}

function isKey(name) {
  return /(^|_)(row)?id$/i.test(name) || /[a-z]I[dD]$/.test(name);
}

// Numbers come before text, as in SQLite. NULL is last either way.
function compare(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  if (isNumber(a) && isNumber(b)) return sign * ((a > b) - (a < b));
  return sign * (isNumber(b) - isNumber(a) || collator.compare(a, b));
}
