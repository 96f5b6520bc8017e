// A dataset's shape, how it was read, and its columns.

import { h, table } from "../dom.js";
import { count, counted, number, valueOf } from "../format.js";
import { between } from "../ui/controls.js";
import { datasetName } from "../ui/labels.js";

const MARKS = { ",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces" };
const ORDERS = { dmy: "day first", mdy: "month first", ymd: "year first" };

export function shape(dataset) {
  const size = `${counted(dataset.n_rows, "row")}, ${counted(dataset.columns.length, "column")}.`;
  return h(
    "div",
    h("p.headline", h("strong", datasetName(dataset))),
    h("p.muted", size, dataset.reading && howRead(dataset.reading)),
  );
}

function howRead(reading) {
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
  return ` Read as ${facts.filter(Boolean).join(", ")}.`;
}

export function columnTable({ columns, sample }) {
  const example = (value) => (typeof value === "number" ? number(value, 6) : String(value ?? "–").slice(0, 40));
  const examples = (name) => sample.slice(0, 3).map((row) => example(row[name]));
  return table(
    "Columns",
    [
      h("th", "Column"),
      h("th", "Read as"),
      h("th.numeric.optional", "Missing"),
      h("th", "Values"),
      h("th.optional", "First rows"),
    ],
    columns.map((column) =>
      h(
        "tr",
        h("th", { scope: "row" }, column.name),
        h("td", column.problem ? h("span.tag.alarm", "unreadable") : h("span.tag", column.type)),
        h("td.numeric.optional", !column.problem && count(column.missing)),
        h("td", !column.problem && summary(column)),
        h("td.muted.optional", !column.problem && examples(column.name).join("  ·  ")),
      ),
    ),
  );
}

function summary({ type, distinct, min, max, mean }) {
  if (type === "category") return h("span.whole", counted(distinct ?? 0, "level"));
  if (min === null) return "none";
  return type === "boolean" ? `${number(100 * mean, 2)}% true` : between(valueOf(type, min), valueOf(type, max));
}
