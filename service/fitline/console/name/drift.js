// Drift as a picture: each input's rows by bin, beside its training rows. The address says which rows, as `drift`.

import { address, amend } from "../address.js";
import { ask, pathOf } from "../api.js";
import { h } from "../dom.js";
import { count, counted, number, valueOf } from "../format.js";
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

/** Each bin's label and rows. Missing and new values come last, where there are any. */
function binsOf({ bins, missing, unseen, type }) {
  const { edges, levels, rows, training_rows, training_missing } = bins;
  const edge = (at) => (type === "date" ? valueOf(type, Math.round(edges[at])) : number(edges[at], 4));
  const range = (at) =>
    at === 0
      ? `${type === "date" ? "before" : "under"} ${edge(0)}`
      : at === edges.length
        ? `from ${edge(at - 1)}`
        : edge(at - 1) === edge(at)
          ? edge(at)
          : `${edge(at - 1)} to ${edge(at)}`;
  const label = (at) => levels?.[at] ?? (edges.length ? range(at) : "some values");
  return [
    ...rows.map((now, at) => ({ label: label(at), now, before: training_rows[at] })),
    { label: "missing", now: missing, before: training_missing },
    { label: "new levels", now: unseen, before: 0 },
  ].filter(({ now, before }) => now || before);
}

function histogram(column) {
  const { name, type, drifted, mean, training_mean, missing, unseen, out_of_range } = column;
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
  const average = (value) => (type === "date" ? valueOf(type, Math.round(value)) : number(value, 4));
  const facts = [
    mean !== null && training_mean !== null && `Mean ${average(mean)}, was ${average(training_mean)}`,
    out_of_range > 0 && `${count(out_of_range)} out of range`,
    unseen > 0 && `${count(unseen)} with a new level`,
    missing > 0 && `${count(missing)} missing`,
  ];
  const ends = bins.length <= 5 && column.bins.levels ? bins : [bins[0], bins.at(-1)];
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
