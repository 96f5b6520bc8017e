// Step 1: upload a table or pick a stored one, and see how it was read.

import { ask, list, pathOf } from "./api.js";
import { between, field, section, select } from "./controls.js";
import { curlBox } from "./curl.js";
import { fill, h, table } from "./dom.js";
import { fileReader } from "./files.js";
import { count, counted, number, valueOf } from "./format.js";
import { notices } from "./results.js";

const MARKS = { ",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces" };
const ORDERS = { dmy: "day first", mdy: "month first", ymd: "year first" };

/** `onDataset` hears of each dataset that is shown. Returns a function that shows one by id. */
export function dataStep(stored, onDataset) {
  const names = new WeakMap();
  const reader = fileReader(
    "Drop a file here, or choose one",
    "CSV, Excel, Parquet or JSON, with a row of column names",
    upload,
  );
  const picker = select([]);
  const earlier = field("Or one from before", picker);
  picker.onchange = () => picker.value && open(picker.value);
  offer("");
  section("data", "Data", h("div.source", reader.zone, earlier), reader.result, reader.options);

  function offer(current) {
    const label = (each) =>
      `${each.names[0] ?? new Date(each.created_at).toLocaleString()} (${counted(each.n_rows, "row")})`;
    fill(
      picker,
      new Option("Choose…", ""),
      stored.map((each) => new Option(label(each), each.id, false, each.id === current)),
    );
    earlier.hidden = stored.length === 0;
  }

  async function upload(file, query, isCurrent) {
    onDataset(null);
    offer("");
    if (!names.has(file)) names.set(file, freeName(file.name, await list("datasets")));
    const call = { path: "datasets", query: [["name", names.get(file)], ...query], file };
    return [await show(await ask(call), isCurrent), curlBox(() => call)];
  }

  function open(id) {
    onDataset(null);
    reader.forget();
    return reader.result.run("Opening…", async (isCurrent) =>
      show(await ask({ path: pathOf("datasets", id) }), isCurrent),
    );
  }

  async function show(dataset, isCurrent) {
    const first = { path: pathOf("datasets", dataset.id, "rows"), query: [["limit", 3]] };
    const [{ rows }, all] = await Promise.all([ask(first), list("datasets")]);
    if (!isCurrent()) return null;
    stored = all;
    offer(dataset.id);
    onDataset(dataset);
    // The warnings repeat the columns' problems, but only the first few.
    const problems = dataset.columns
      .filter((column) => column.problem)
      .map(({ problem, remedies }) => ({ message: problem, remedies }));
    const warnings = dataset.warnings.filter(({ message }) => !problems.some((each) => each.message === message));
    return h(
      "div.stack",
      h(
        "p.lead",
        h("strong", `${counted(dataset.n_rows, "row")}, ${counted(dataset.columns.length, "column")}`),
        " ",
        howRead(dataset.reading),
      ),
      notices([...problems, ...warnings], reader.waysOut),
      columnTable(dataset.columns, rows),
    );
  }

  return open;
}

/** A name from the file's, but never one in use: giving a name again would take it from whoever relies on it. */
function freeName(fileName, datasets) {
  const taken = new Set(datasets.flatMap((dataset) => dataset.names));
  const words = fileName
    .replace(/\.\w+(\.gz)?$/, "")
    .normalize()
    .match(/[\p{L}\p{N}]+/gu);
  const stem = [...(words?.join("-") ?? "data")].slice(0, 60).join("");
  let name = stem;
  for (let copy = 2; taken.has(name); copy++) name = `${stem}-${copy}`;
  return name;
}

function howRead(reading) {
  if (!reading) return null;
  const facts = [
    reading.format.toUpperCase(),
    reading.sheet && `sheet ${reading.sheet}`,
    reading.encoding,
    reading.separator && `separated by ${MARKS[reading.separator] ?? reading.separator}`,
    reading.decimal && `decimal ${reading.decimal === "," ? "comma" : "point"}`,
    reading.date_order && `dates ${ORDERS[reading.date_order]}`,
    reading.header_row > 1 && `names on line ${reading.header_row}`,
    reading.footer_rows && `${counted(reading.footer_rows, "footer row")} left out`,
  ];
  return h("span.muted", `Read as ${facts.filter(Boolean).join(", ")}.`);
}

function columnTable(columns, rows) {
  const example = (value) => (typeof value === "number" ? number(value, 6) : String(value ?? "–").slice(0, 40));
  return table(
    "Columns",
    [
      h("th", "Column"),
      h("th", "Read as"),
      h("th.numeric", "Missing"),
      h("th", "Values"),
      h("th.optional", "First rows"),
    ],
    columns.map((column) =>
      h(
        "tr",
        h("th", { scope: "row" }, column.name),
        h("td", column.problem ? h("span.tag.alarm", "unreadable") : h("span.tag", column.type)),
        h("td.numeric", !column.problem && count(column.missing)),
        h("td", !column.problem && summary(column)),
        h("td.muted.optional", !column.problem && rows.map((row) => example(row[column.name])).join("  ·  ")),
      ),
    ),
  );
}

function summary({ type, distinct, min, max, mean }) {
  if (type === "category") return counted(distinct ?? 0, "level");
  if (min === null) return "none";
  return type === "boolean" ? `${number(100 * mean, 2)}% true` : between(valueOf(type, min), valueOf(type, max));
}
