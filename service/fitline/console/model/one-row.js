// Predicting one row that is typed in.

import { h } from "../dom.js";
import { digitsApart, isoDate, number, valueOf } from "../format.js";
import { between, field, form, select, submit } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { warnings } from "../ui/messages.js";
import { numberIn, numberInput } from "../ui/numbers.js";
import { outcome } from "../ui/outcome.js";
import { predict, predictionCall } from "./answers.js";

const MISSING_LEVEL = "(missing)";
// What a menu of the usual width can show.
const MOST_LETTERS = 14;

export function oneRow(model, dataset) {
  const inputs = model.inputs.map((input) => inputFor(input, dataset));
  const request = () => ({ json: { rows: [Object.fromEntries(inputs.map(({ name, value }) => [name, value()]))] } });
  const result = outcome();
  const curl = curlBox(() => predictionCall(model, request()));
  const question = form(
    () => result.run("Predicting…", async () => answer(await predict(model, request()), model)),
    h(
      "div.fields.inputs",
      inputs.map(({ element }) => element),
    ),
    h("div.row", submit("Predict")),
  );
  question.oninput = () => {
    // An answer must not stand beside values that it is not for.
    result.clear();
    curl.refresh();
  };
  return [question, result, curl];
}

/** A control that starts at a typical value, and a function that gives its value as JSON. */
function inputFor(input, dataset) {
  const { name, type, min, max, levels } = input;
  const choices = levels ?? (type === "boolean" ? ["false", "true"] : null);
  const control = choices
    ? select(choices.map((level) => [level, level]))
    : type === "number"
      ? numberInput({ value: typical(input, dataset) })
      : h("input", { value: typical(input, dataset) });
  const asNumber = choices ? Number : numberIn;
  const parse = { number: asNumber, boolean: (text) => text === "true" }[type] ?? String;
  const value = () => (["", MISSING_LEVEL].includes(control.value) ? null : (parse(control.value) ?? null));
  const range = !choices && min !== null ? between(valueOf(type, min), valueOf(type, max)) : null;
  const element = field(name, control, range);
  if (levels?.some((level) => String(level).length > MOST_LETTERS)) element.classList.add("long");
  return { name, value, element };
}

/** The mean, or without the dataset the middle of the range. What has no range starts as in the first row. */
function typical({ name, type, min, max }, dataset) {
  if (min === null) return dataset?.sample.find((row) => row[name] !== null)?.[name] ?? "";
  const mean = dataset?.columns.find((column) => column.name === name).mean ?? (min + max) / 2;
  const value = Math.min(Math.max(mean, min), max);
  if (type === "date") return isoDate(Math.min(Math.ceil(value), max));
  if (Number.isInteger(min) && Number.isInteger(max)) return Math.round(value);
  // To about a tenth of its range.
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(max - min)) + 2;
  return Number.isFinite(digits) ? Number(value.toPrecision(Math.min(Math.max(digits, 1), 17))) : value;
}

async function answer({ response, label, isDate, about }, { spec }) {
  const {
    predictions: [value],
    lower: [lower] = [],
    upper: [upper] = [],
    warnings: notes,
  } = await response.json();
  const digits = digitsApart(lower, upper);
  const percent = (chance) => `${number(100 * chance, digits - 1)}%`;
  const date = (days) => isoDate(upper - lower < 2 ? Math.round(days * 1440) / 1440 : Math.round(days));
  const show = isDate ? date : spec.family === "binomial" ? percent : (each) => number(each, digits);
  const claim =
    about === "a new row" ? "95% of such rows are expected from" : `With 95% confidence, ${about} lies from`;
  return [
    h(
      "div.answer",
      { role: "status" },
      h("span.muted", label),
      h("strong", { title: value }, show(value)),
      about && h("span.muted", `${claim} ${show(lower)} to ${show(upper)}.`),
    ),
    warnings(notes),
  ];
}
