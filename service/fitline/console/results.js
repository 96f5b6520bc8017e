// A model in words and tables, for the console and the report alike.

import { h, table } from "./dom.js";
import { familyOf } from "./families.js";
import { count, counted, digitsApart, number, pValue, rangeText } from "./format.js";

export function featureList({ features }, most = 6) {
  if (!features.length) return "a constant";
  if (features.length > most)
    return `${features.slice(0, most - 1).join(", ")} and ${count(features.length - most + 1)} more`;
  return new Intl.ListFormat("en-GB").format(features);
}

export const headline = (spec) => [h("strong", spec.target), ` from ${featureList(spec)}`];

export function method({ spec, training }) {
  if (!training) return "Imported coefficients";
  const ratio = spec.penalty?.l1_ratio;
  const { name, isGaussian } = familyOf(spec);
  const penalty = ratio === 0 ? "Ridge" : ratio === 1 ? "Lasso" : "Elastic net";
  const objective = !training.alpha ? name : isGaussian ? penalty : `${name}, ${penalty.toLowerCase()}`;
  return (
    objective +
    (training.alpha ? ` (alpha ${number(training.alpha, 3)})` : "") +
    (training.method === "gd" ? " by descent" : "")
  );
}

/** `showsPooled` says that a grouped model's coefficients are shown as those of all rows together. */
export function howFitted(model, showsPooled = true) {
  const { spec, training } = model;
  return [
    method(model),
    training?.method === "gd" &&
      `${counted(training.epochs, "epoch")}, ${training.converged ? "converged" : "not converged"}`,
    training && counted(model.n_rows, "training row"),
    spec.absorb.length > 0 && `absorbing ${spec.absorb.join(", ")}`,
    spec.where && `where ${spec.where}`,
    spec.offset && `offset ${spec.offset}`,
    spec.group_by && `a fit for each ${spec.group_by}`,
    spec.group_by && showsPooled && "coefficients and statistics are the pooled fit’s",
    spec.weights && `${spec.weights.kind} weights from ${spec.weights.column}`,
    spec.covariance.type !== "classical" && !training?.alpha && `${spec.covariance.type} standard errors`,
    !spec.intercept && !spec.absorb.length && "no intercept",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Long lists fold away. `show(warning)` gives a note's contents. */
export function notices(warnings, show = ({ cause, message }) => h("p", cause ?? message)) {
  const items = warnings.map((warning) => h("div.note", show(warning)));
  const folded =
    items.length > 3 && h("details", h("summary", `${count(items.length - 2)} more notes`), items.splice(2));
  return items.length > 0 && h("div.notes", items, folded);
}

/** `rows` pairs a label with scores. */
export function scoreRows(spec, rows) {
  const columns = [...familyOf(spec).scores, { field: "n", name: "Rows", meaning: "scored", show: count }];
  const cells = (scores) => columns.map(({ field, show }) => show(scores[field]));
  const scores = table(
    "Scores",
    [h("td"), ...columns.map(({ name, meaning }) => h("th.numeric", name, h("small", meaning)))],
    rows.map(([label, own]) =>
      h(
        "tr",
        h("th", { scope: "row" }, label),
        cells(own).map((text) => h("td.numeric", text)),
      ),
    ),
  );
  scores.classList.add("scores");
  return scores;
}

export function scoreTable(spec, metrics) {
  const { validation } = spec;
  const label = validation?.folds || validation?.fold_column ? "Out of fold" : "Held out";
  return scoreRows(
    spec,
    [
      [label, metrics.validation],
      ["Training", metrics.train],
    ].filter(([, scores]) => scores),
  );
}

export function coefficientTable(coefficients, label = "Coefficients", absent = "collinear") {
  const hasIntervals = coefficients.some((row) => row.ci_lower !== null);
  const headings = [h("th", "Term"), h("th.numeric", "Estimate")];
  if (hasIntervals) {
    headings.push(
      h("th.numeric", "95% interval"),
      h("th.centred.optional", "Against 0"),
      h("th.numeric.optional", "Std. error"),
      h("th.numeric.optional", "p"),
    );
  }
  const rows = coefficients.map((row) =>
    h(
      "tr",
      h("th", { scope: "row" }, row.term),
      h(
        "td.numeric",
        { title: row.estimate ?? "" },
        row.estimate === null ? absent : number(row.estimate, digitsApart(row.ci_lower, row.ci_upper)),
      ),
      hasIntervals && inference(row),
    ),
  );
  return h(
    "div",
    table(label, headings, rows),
    !hasIntervals && h("p.muted", "Intervals need an unpenalised, converged fit with more rows than coefficients."),
  );
}

function inference(row) {
  const isKnown = row.ci_lower !== null;
  return [
    h("td.numeric.range", isKnown ? rangeText(row.ci_lower, row.ci_upper) : "–"),
    h("td.optional", isKnown && intervalBar(row)),
    h("td.numeric.optional", number(row.std_error, 3)),
    h("td.numeric.optional", pValue(row.p_value)),
  ];
}

/** Terms differ in their units, so each bar has its own scale, with 0 in the middle. */
export function intervalBar({ estimate, ci_lower, ci_upper }) {
  const reach = Math.max(-ci_lower, ci_upper) || 1;
  const excludesZero = ci_lower > 0 || ci_upper < 0;
  const bar = h(
    `div.interval${excludesZero ? ".clear" : ""}`,
    { role: "img", ariaLabel: excludesZero ? "excludes 0" : "includes 0" },
    h("i"),
  );
  for (const [name, value] of Object.entries({ estimate, lower: ci_lower, upper: ci_upper })) {
    bar.style.setProperty(`--${name}`, `${50 + 50 * (value / reach)}%`);
  }
  return bar;
}
