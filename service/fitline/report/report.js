// Lays out a report from the contents that its page carries.

import { figure, trainingCurves } from "../console/charts.js";
import { fill, h, table } from "../console/dom.js";
import { familyOf } from "../console/families.js";
import { count, counted, number } from "../console/format.js";
import { coefficientTable, headline, howFitted, method, notices, scoreTable } from "../console/results.js";
import { checkFigures } from "./checks.js";
import { estimates, fittedCurve } from "./figures.js";

const MOST_ESTIMATES = 12;

function unpack(_, value) {
  if (typeof value?.float64 !== "string") return value;
  return [...new Float64Array(Uint8Array.from(atob(value.float64), (byte) => byte.charCodeAt(0)).buffer)];
}

function whatIsDrawn({ model, parts, points, extremes }) {
  const [training, heldOut] = parts.map((part) => part.n_rows);
  const rows = heldOut
    ? `${count(training)} training and ${count(heldOut)} held-out rows`
    : counted(training, "training row");
  const { validation } = model.spec;
  return [
    points.row.length === training + heldOut
      ? `Every row is drawn: ${rows}.`
      : `${count(points.row.length)} of ${rows} are drawn: the ${extremes.residual} highest and lowest residuals and the ` +
        `${extremes.predicted} highest and lowest predictions${heldOut ? " of each kind" : ""}, and a seeded random sample ` +
        "of the rest, so the edges look denser than they are. The scores, and the plots that are not of single rows, come from every row.",
    (validation?.folds || validation?.fold_column) &&
      "The plots show the model fitted on all rows, not the folds’ models.",
    validation?.dataset &&
      !heldOut &&
      "No validation row is drawn: that dataset has been deleted, or has no usable row.",
    "Point at a row for its number in the dataset, from 0; drag to zoom, and double-click to zoom out.",
  ]
    .filter(Boolean)
    .join(" ");
}

function curveFigure(contents) {
  const { curve, model } = contents;
  const bars = `Bars are 95% limits for each level’s ${model.spec.quantile ? "quantile" : "mean"}.`;
  const limits = curve.labels ? bars : "The shading holds 95% limits.";
  const caption = curve.confidence ? limits : "This model has no intervals.";
  return figure(`The fit along ${model.inputs[0].name}`, fittedCurve(contents), caption, "wide");
}

function estimateFigure({ coefficients, spec }) {
  const slopes = coefficients
    .slice(spec.intercept && coefficients.length > 1 ? 1 : 0)
    .filter((row) => row.estimate !== null);
  const largest = new Set(
    slopes.toSorted((a, b) => Math.abs(b.estimate) - Math.abs(a.estimate)).slice(0, MOST_ESTIMATES),
  );
  const which = largest.size < slopes.length ? `The ${largest.size} largest of ${count(slopes.length)}. ` : "";
  const limits = slopes.some((row) => row.ci_lower !== null) ? ", with 95% limits" : "";
  const caption = `${which}Each is the change in the ${familyOf(spec).scale} per unit of its own term${limits}.`;
  return slopes.length > 0 && figure("Coefficients", estimates(slopes.filter((row) => largest.has(row))), caption);
}

function effectCard({ effects, warnings, left_out }, spec) {
  const meaning =
    `How much the prediction of ${spec.target} changes, on average over the training rows: for one more unit of a ` +
    "number, for 1 in place of 0, or for a level in place of the reference. This model’s coefficients do not show that.";
  return h(
    "section.card",
    h("h2", "Average effects"),
    h("p.muted", meaning),
    coefficientTable(effects, "Average effects", "not known"),
    left_out.length > 0 && h("p.muted", `Left out for their many levels: ${left_out.join(", ")}.`),
    notices(warnings),
  );
}

function statisticList(statistics) {
  const labels = {
    adjusted_r2: "Adjusted R²",
    r2_within: "Within R²",
    r2_uncentered: "Uncentred R²",
    residual_std_error: "Residual standard error",
    f_statistic: "F statistic",
    deviance: "Deviance",
    null_deviance: "Null deviance",
    dispersion: "Dispersion",
    aic: "AIC",
    bic: "BIC",
  };
  const known = Object.entries(labels).filter(([field]) => statistics[field] !== null);
  return h("dl.facts", ...known.map(([field, label]) => h("div", h("dt", label), h("dd", number(statistics[field])))));
}

function sideBySide({ model, metrics, beside }) {
  const own = { model: { ...model, metrics }, estimates: model.coefficients.map((row) => [row.term, row.estimate]) };
  const columns = [own, ...beside].map((column) => ({ ...column, estimates: new Map(column.estimates) }));
  const terms = new Set(columns.flatMap(({ estimates }) => [...estimates.keys()]));
  const heading = (column) =>
    column.model
      ? h("th.numeric", column === columns[0] ? "This model" : "The other", h("small", method(column.model)))
      : h("th.numeric", "Truth", h("small", "What drew the data"));
  const row = (label, cell) =>
    h("tr", h("th", { scope: "row" }, label), ...columns.map((column) => h("td.numeric", cell(column))));
  const [{ field, name, show }] = familyOf(model.spec).scores;
  // A loss is a family's own.
  const compares = (other) => other && (field !== "loss" || familyOf(other.spec).name === familyOf(model.spec).name);
  const score = (label, part) =>
    row(`${label} ${name}`, (column) =>
      show((compares(column.model) ? column.model.metrics[part]?.[field] : null) ?? null),
    );
  const rows = [
    score("Training", "train"),
    metrics.validation && score("Validation", "validation"),
    ...[...terms].map((term) => row(term, (column) => number(column.estimates.get(term), 6))),
  ];
  const headings = [h("th", "Term"), ...columns.map(heading)];
  return h("section.card", h("h2", "Side by side"), table("Side by side", headings, rows));
}

const contents = JSON.parse(document.getElementById("contents").textContent, unpack);
const { model, metrics, history: losses, id } = contents;
const isExact = familyOf(model.spec).isGaussian && metrics.statistics.log_likelihood === null;

fill(
  document.querySelector("main"),
  h(
    "header",
    h("p.brand", "fitline ", h("span.muted", "report")),
    h("h1", headline(model.spec)),
    h("p.muted", howFitted(model)),
    notices(model.warnings),
  ),
  contents.effects && effectCard(contents.effects, model.spec),
  h("section.card", h("h2", "Scores"), scoreTable(model.spec, metrics), statisticList(metrics.statistics)),
  h(
    "section.card",
    h("h2", "The fit"),
    h("p.muted#drawn", whatIsDrawn(contents)),
    isExact && h("p.note", "The fit is exact: whatever the training residuals show is rounding."),
    h("div.figures", contents.curve && curveFigure(contents), checkFigures(contents), estimateFigure(model)),
  ),
  contents.beside.length > 0 && sideBySide(contents),
  h("section.card", h("h2", "Coefficients"), coefficientTable(model.coefficients)),
  losses.epoch.length > 0 && h("section.card", h("h2", "Training"), trainingCurves(model.spec, losses, metrics.train)),
  id && h("footer.muted", `Model ${id}, fitted on dataset ${model.spec.dataset}.`),
);
