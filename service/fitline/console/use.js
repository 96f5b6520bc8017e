// Step 4: put a model to use on one row, on a file, or under a name.

import { ask, pathOf, send } from "./api.js";
import { between, button, download, field, form, numberInput, outcome, section, select, submit } from "./controls.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { fileReader } from "./files.js";
import { isoDate, number } from "./format.js";
import { notices, scoreRows } from "./results.js";

const MISSING_LEVEL = "(missing)";

export function useStep(model, dataset, onNamed) {
  const part = (title, ...children) => h("div.part", h("h3", title), ...children);
  section(
    "use",
    "Use it",
    part("Try a prediction", oneRow(model, dataset)),
    part("Score a file", wholeFile(model)),
    part("Promote it to a name", promotion(model, onNamed)),
  );
}

/** Where a model has intervals, the widest kind that needs nothing but its inputs. */
function intervalOf({ coefficients, spec }) {
  if (spec.absorb.length || !coefficients.some((row) => row.std_error !== null)) return [];
  const knowsSpread = spec.family === "gaussian" && spec.weights?.kind !== "precision";
  return [["interval", knowsSpread ? "prediction" : "confidence"]];
}

/** A control that starts at a typical value, and a function that gives its value as JSON. */
function inputFor({ name, type, min, max, levels }, dataset) {
  const parse = { number: Number, boolean: (text) => text === "true" }[type] ?? String;
  const choices = levels ?? (type === "boolean" ? ["false", "true"] : null);
  const { mean } = dataset.columns.find((column) => column.name === name);
  const typical = Math.min(Math.max(mean, min), max);
  const show = type === "date" ? isoDate : (value) => number(value, 6);
  let control;
  if (choices) control = select(choices.map((level) => [level, level]));
  else if (type === "date") control = h("input", { value: isoDate(Math.min(Math.ceil(typical), max)) });
  else control = numberInput({ value: rounded(typical, min, max) });
  const value = () => (["", MISSING_LEVEL].includes(control.value) ? null : parse(control.value));
  return { name, value, element: field(name, control, choices ? null : between(show(min), show(max))) };
}

/** Whole where the column seems to be, and otherwise to about a tenth of its range. */
function rounded(value, min, max) {
  if (Number.isInteger(min) && Number.isInteger(max)) return Math.round(value);
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(max - min)) + 2;
  return Number.isFinite(digits) ? Number(value.toPrecision(Math.min(Math.max(digits, 1), 17))) : value;
}

function oneRow(model, dataset) {
  const inputs = model.inputs.map((input) => inputFor(input, dataset));
  const row = () => Object.fromEntries(inputs.map(({ name, value }) => [name, value()]));
  const call = () => ({
    path: pathOf("models", model.id, "predict"),
    query: intervalOf(model),
    json: { rows: [row()] },
  });
  const result = outcome();
  const curl = curlBox(call);
  const predict = () => result.run("Predicting…", async () => prediction(await ask(call()), model, dataset));
  const question = form(
    predict,
    h(
      "div.fields.inputs",
      inputs.map(({ element }) => element),
    ),
    h("div.row", submit("Predict")),
  );
  question.oninput = () => {
    // An answer must not stand beside values that it is not for.
    result.run("", () => null);
    curl.refresh();
  };
  return [question, result, curl];
}

function prediction({ target, predictions: [value], lower, upper, warnings }, model, dataset) {
  const covered =
    intervalOf(model)[0]?.[1] === "prediction"
      ? "95% of such rows are expected in"
      : `With 95% confidence, their ${model.spec.quantile ? "quantile" : "mean"} is in`;
  const isColumn = dataset.columns.some((column) => column.name === target);
  const undo = isColumn
    ? null
    : target.startsWith("log(")
      ? Math.exp
      : target.startsWith("sqrt(")
        ? (root) => Math.max(root, 0) ** 2
        : null;
  const range = (scale) => `${number(scale(lower[0]))} to ${number(scale(upper[0]))}`;
  return [
    h(
      "div.answer",
      { role: "status" },
      h("span.muted", target),
      h("strong", { title: value }, number(value, 5)),
      lower && h("span.muted", `${covered} the range ${range(Number)}.`),
      undo &&
        h(
          "span.muted",
          `In the column’s own units, that is ${number(undo(value), 5)}${lower ? ` (${range(undo)})` : ""}.`,
        ),
    ),
    notices(warnings),
  ];
}

function wholeFile(model) {
  const mode = select([
    ["predict", "A prediction for each row"],
    ["metrics", "Scores against its own target"],
  ]);
  const reader = fileReader(
    "Drop a file here, or choose one",
    "It needs this model’s columns; others are ignored",
    (file, query) => (mode.value === "predict" ? predictions : scores)(model, file, query, reader.waysOut),
  );
  mode.onchange = reader.again;
  return [h("div.source", reader.zone, field("Give me", mode)), reader.result, reader.options];
}

async function predictions(model, file, reading, waysOut) {
  const query = [["invalid", "null"], ...intervalOf(model), ...reading];
  const call = { path: pathOf("models", model.id, "predict"), query, file, accept: "text/csv" };
  const response = await send(call);
  const csv = await response.blob();
  const warnings = JSON.parse(response.headers.get("X-Warnings"));
  const save = button("Download the predictions", () =>
    download(csv, `${file.name.replace(/\.\w+$/, "")}-predictions.csv`),
  );
  save.classList.add("primary");
  const note = h("span.muted", { role: "status" }, "A CSV file with one line for each row, in the same order.");
  return [notices(warnings, waysOut), h("div.row", save, note), curlBox(() => call)];
}

async function scores(model, file, query, waysOut) {
  const call = { path: pathOf("models", model.id, "metrics"), query, file };
  const evaluation = await ask(call);
  const found = scoreRows(model.spec, [["This file", evaluation]]);
  return [notices(evaluation.warnings, waysOut), found, curlBox(() => call)];
}

function promotion(model, onNamed) {
  const name = h("input", {
    required: true,
    placeholder: "production",
    autocapitalize: "off",
    pattern: "[^.\\/][^\\/]*",
    title: "Letters, digits, - and _",
  });
  const result = outcome();
  async function move(wanted, query) {
    const call = { method: "PUT", path: pathOf("models", model.id, "names", wanted), query };
    await ask(call);
    await onNamed();
    const address = h("code", `${location.pathname}models/${wanted}/predict`);
    return [h("p", { role: "status" }, "This model now answers at ", address, "."), curlBox(() => call)];
  }
  function promote(wanted, query) {
    // For the name that was refused, whatever the field holds by then.
    const anyway = button("Promote anyway", () => promote(wanted, [["force", "true"]]));
    const waysOut = (remedies) => remedies.some(({ parameter }) => parameter === "force") && h("div.row", anyway);
    result.run("Naming…", () => move(wanted, query), waysOut);
  }
  const about = h(
    "p.muted",
    "Applications call a model by name. A name in use moves here at once, and its old model is kept.",
  );
  const row = h("div.row.bottom", field("Name", name), h("button", "Promote"));
  return [about, form(() => promote(name.value.trim()), row), result];
}
