// The question that a dataset suggests, from its columns' summaries and its first rows.

import { term } from "./terms.js";

const USUAL_TARGETS = /^y$|target|outcome|price|sales|revenue|churn/i;
const ROWS_TO_HOLD_OUT = 50;
const ROWS_FOR_SEASONS = 100;
const GREATEST_MEAN_COUNT = 20;

const isUseful = ({ name, problem }, { skipped }) => !problem && !Object.hasOwn(skipped, name);
const valuesOf = ({ name }, { sample }) => sample.map((row) => row[name]).filter((value) => value !== null);

export const possibleTargets = ({ columns }) =>
  columns.filter(({ type, distinct, problem }) => !problem && (type !== "category" || distinct === 2));

export function proposedSpec(dataset) {
  const targets = possibleTargets(dataset);
  const likely = targets.filter((column) => column.type !== "date" && isUseful(column, dataset));
  const target =
    likely.find(({ name }) => USUAL_TARGETS.test(name)) ??
    likely.findLast(({ type }) => type === "number") ??
    targets.at(-1);
  const termsOf = (column) => proposedShapes(column, dataset).map((shape) => term(shape, column.name, dataset.columns));
  return {
    target: target.name,
    family: proposedFamily(target, dataset),
    features: dataset.columns.filter((column) => column !== target && isUseful(column, dataset)).flatMap(termsOf),
    validation: dataset.n_rows < ROWS_TO_HOLD_OUT ? null : { fraction: 0.2 },
  };
}

/** Two values are a yes or a no. Small whole numbers that start at 0 are counts. */
export function proposedFamily(column, dataset) {
  if (column.type === "boolean" || column.type === "category") return "binomial";
  if (column.type !== "number" || column.min !== 0 || !valuesOf(column, dataset).every(Number.isInteger))
    return "gaussian";
  if (column.max === 1) return "binomial";
  return column.max > 1 && column.mean <= GREATEST_MEAN_COUNT ? "poisson" : "gaussian";
}

/** A date gets its trend, and each part of the calendar that its rows go through several times. */
export function proposedShapes(column, dataset) {
  if (column.type !== "date" || column.problem || dataset.n_rows < ROWS_FOR_SEASONS) return ["#"];
  // Without an offset a browser would take a time as local, where the service takes it as UTC.
  const times = valuesOf(column, dataset).map((text) => new Date(/T[\d:.]+$/.test(text) ? `${text}Z` : text));
  const distinct = (part) => new Set(times.map(part)).size;
  const days = new Set(times.map((time) => Math.floor(time / 86_400_000)));
  const isDaily = [...days].some((day) => days.has(day + 1));
  const span = column.max - column.min;
  return [
    "#",
    span >= 700 && (isDaily || distinct((time) => time.getUTCMonth()) > 1) && "month(#)",
    span >= 28 && isDaily && "weekday(#)",
    span >= 7 && dataset.n_rows >= 5 * ROWS_FOR_SEASONS && distinct((time) => time.getUTCHours()) > 2 && "hour(#)",
  ].filter(Boolean);
}
