// Drift as a picture: each input's rows by bin, beside its training rows. The address says which rows, as `drift`.

import { address, amend } from "../address.js";
import { ask, pathOf } from "../api.js";
import { h } from "../dom.js";
import { count, counted, digitsApart, number, valueOf } from "../format.js";
import { card, field, select } from "../ui/controls.js";
import { derived } from "../ui/derived.js";
import { datasetChoice } from "../ui/labels.js";

const PERIODS = [
  ["1", "Requests since yesterday"],
  ["7", "Requests of the last 7 days"],
  ["30", "Requests of the last 30 days"],
];
const USUAL_PERIOD = "7";
const MOST_SHOWN = 12;

export function driftCard(holder, datasets) {
  const source = select([...PERIODS, ...datasets.map(datasetChoice)], address().drift ?? USUAL_PERIOD);
  source.onchange = () => amend({ drift: source.value });
  async function load({ drift: rows = USUAL_PERIOD }) {
    const which = PERIODS.some(([days]) => days === rows)
      ? { query: [["days", rows]] }
      : { method: "POST", query: [["dataset", rows]] };
    return picture(await ask({ path: pathOf("models", holder.id, "drift"), ...which }), holder);
  }
  return card(
    "drift",
    "Drift",
    h("div.fields.wide", field("Set the training rows against", source)),
    derived(({ drift }) => drift ?? "", load),
  );
}

function picture({ n_rows, inputs, prediction }, holder) {
  if (!n_rows) return h("p.muted", "No rows yet. The model counts those that it is asked to predict.");
  const drifted = inputs.filter((input) => input.drifted).length;
  const verdict = drifted
    ? `${count(drifted)} of ${counted(inputs.length, "input")} ${drifted === 1 ? "has" : "have"} drifted`
    : "No input has drifted";
  const ofInputs = inputs
    .map((column, at) => ({ ...column, type: holder.inputs[at].type }))
    .sort((a, b) => b.drifted - a.drifted || b.psi - a.psi);
  const isDate = holder.target_type === "date" && holder.spec.target === holder.target_column;
  const predicted = { ...prediction, name: `Predicted ${prediction.name}`, type: isDate ? "date" : "number" };
  const charts = [predicted, ...ofInputs].map(histogram);
  const rest = charts.splice(MOST_SHOWN);
  return [
    h(
      "div.row",
      h("p.spacer", { role: "status" }, h("strong", verdict), ` in ${counted(n_rows, "row")}.`),
      h("span.legend.before", "Training"),
      h("span.legend", "These rows"),
    ),
    h("div.histograms", charts),
    rest.length > 0 && h("details", h("summary", counted(rest.length, "more input")), h("div.histograms", rest)),
    h(
      "p.muted",
      "Each pair of bars is a level or a range of values. Drift says that the rows have changed, not that the model is wrong.",
    ),
  ];
}

/** How a column's values are written: with the digits that tell its bins' edges apart. */
function writer({ type, bins: { edges } }) {
  const digits = Math.max(4, ...edges.slice(1).map((edge, at) => digitsApart(edges[at], edge)));
  return (value) => (type === "date" ? valueOf(type, Math.round(value)) : number(value, digits));
}

function binLabel(column, at) {
  const { type, bins } = column;
  const { edges, levels } = bins;
  if (levels?.[at] !== undefined) return levels[at];
  if (!edges.length) return type === "date" ? "any date" : "some values";
  if (type === "boolean") return String(edges[at - 1] > 0);
  // A common value has a bin to itself, which ends at the very next float.
  const isNext = (edge) =>
    edges[edge] - edges[edge - 1] <= (Math.abs(edges[edge - 1]) * Number.EPSILON || Number.MIN_VALUE);
  const [start, end] = [at - 1, at].map((edge) => writer(column)(edges[isNext(edge) ? edge - 1 : edge]));
  const [under, over] = type === "date" ? ["before", "after"] : ["under", "over"];
  if (at === 0) return `${under} ${end}`;
  if (at === edges.length) return `${isNext(at - 1) ? over : "from"} ${start}`;
  return start === end ? start : `${start} to ${end}`;
}

/** Each bin's label and rows. Missing and new values come last, where there are any. */
function binsOf(column) {
  const { missing, unseen } = column;
  const { rows, training_rows, training_missing } = column.bins;
  return [
    ...rows.map((now, at) => ({ label: binLabel(column, at), now, before: training_rows[at] })),
    { label: "missing", now: missing, before: training_missing },
    { label: "new levels", now: unseen, before: 0 },
  ].filter(({ now, before }) => now || before);
}

function histogram(column) {
  const { name, drifted, mean, training_mean, missing, unseen, out_of_range } = column;
  const bins = binsOf(column);
  const shares = (side) => {
    const total = bins.reduce((sum, bin) => sum + bin[side], 0) || 1;
    return bins.map((bin) => bin[side] / total);
  };
  const [before, now] = ["before", "now"].map(shares);
  const tallest = Math.max(...before, ...now);
  const bar = (selector, share) => {
    const element = h(selector);
    element.style.height = `${(100 * share) / tallest}%`;
    return element;
  };
  const titles = bins.map(
    ({ label }, at) =>
      `${label}: ${number(100 * now[at], 2)}% of these rows, ${number(100 * before[at], 2)}% in training`,
  );
  const average = writer(column);
  const facts = [
    mean !== null && training_mean !== null && `Mean ${average(mean)}, was ${average(training_mean)}`,
    out_of_range > 0 && `${count(out_of_range)} out of range`,
    unseen > 0 && `${count(unseen)} with a new level`,
    missing > 0 && `${count(missing)} missing`,
  ];
  const ends = bins.length <= (column.bins.levels ? 5 : 3) ? bins : [bins[0], bins.at(-1)];
  return h(
    `div.histogram${drifted ? ".drifted" : ""}`,
    h("div.row", h("h3.spacer", name), h(`span.tag${drifted ? ".alarm" : ""}`, drifted ? "Drifted" : "Steady")),
    h(
      "div.bars",
      { role: "img", ariaLabel: `${name}. ${titles.join("; ")}` },
      titles.map((title, at) => h("span", { title }, bar("i.before", before[at]), bar("i", now[at]))),
    ),
    h(
      `div.axis${ends === bins ? ".each" : ""}`,
      ends.map((bin) => h("small", bin?.label)),
    ),
    h("small", facts.filter(Boolean).join(" · ")),
  );
}
