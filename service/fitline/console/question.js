// Step 2: say what to predict, from what, and how.

import { failure, field, form, numberInput, section, select, submit } from "./controls.js";
import { curlBox } from "./curl.js";
import { h } from "./dom.js";
import { featurePicker, isPromising, term } from "./features.js";
import { jobRunner } from "./job.js";

const VALIDATIONS = { fraction: { fraction: 0.2 }, folds: { folds: 5 } };
const FEW_ROWS = 50;
const USUAL_TARGETS = /^y$|target|outcome|price|sales|revenue/i;

/** `listeners` are those of `jobRunner`. Returns a function that follows a job already started. */
export function questionStep(dataset, listeners) {
  const numbers = dataset.columns.filter((column) => column.type !== "category" && !column.problem);
  if (!numbers.length) {
    section(
      "question",
      "Question",
      failure("There is nothing to predict: no column was read as numbers. Try reading the file differently."),
    );
    return () => {};
  }
  const c = controls(dataset, numbers);
  const features = featurePicker(dataset);
  const job = jobRunner(listeners);
  const request = () => specOf(dataset, c, features.terms());
  const descent = h(
    "div.fields",
    field("Optimizer", c.optimizer),
    field("Learning rate", c.rate),
    field("Epochs", c.epochs),
    field("Batch size", c.batch),
  );
  const more = h(
    "div.fields",
    field("Target’s scale", c.scale),
    field("Missing values", c.missing),
    field("Penalty", c.penalty),
    field("Penalty’s alpha", c.alpha),
    field("Weights", c.weights),
    field("Standard errors", c.errors),
    field("Intercept", c.intercept),
    field("More terms", c.extra, "Such as a:b or poly(x, 6); one a line"),
  );
  const curl = curlBox(() => ({ path: "fit", query: [["wait", 60]], json: request() }));
  const question = form(
    () => job.start(request()),
    h("div.fields.main", field("Predict", c.target), field("Check it on", c.validation), field("Method", c.method)),
    descent,
    features.element,
    h("details", h("summary", "More options"), more),
    h("div.row", job.guard(submit("Fit the model")), job.cancel),
  );

  question.oninput = () => {
    features.setAside([c.target.value, c.weights.value]);
    descent.hidden = c.method.value !== "gd";
    for (const control of [c.optimizer, c.epochs, c.batch]) control.disabled = descent.hidden;
    c.rate.disabled = descent.hidden || c.optimizer.value === "auto";
    c.alpha.disabled = !c.penalty.value;
    curl.refresh();
  };
  question.oninput();
  section("question", "Question", question, job.element, curl);
  return job.watch;
}

function controls({ n_rows, skipped }, numbers) {
  const named = (columns) => columns.map(({ name }) => [name, name]);
  const candidates = numbers.filter((column) => column.type === "number" && isPromising(column, skipped));
  const likely = candidates.find(({ name }) => USUAL_TARGETS.test(name)) ?? candidates.at(-1);
  const automatic = (properties) => numberInput({ min: 0, placeholder: "Automatic", ...properties });
  const validations = [
    ["fraction", "20% of rows, held out"],
    ["folds", "5 folds, in turn"],
    ["", "Nothing: train on all rows"],
  ];
  return {
    target: select(named(numbers), likely?.name),
    validation: select(validations, n_rows < FEW_ROWS ? "" : "fraction"),
    method: select([
      ["closed_form", "Exact solution"],
      ["gd", "Gradient descent"],
    ]),
    optimizer: select([
      ["auto", "Automatic"],
      ["sgd", "SGD"],
      ["adam", "Adam"],
      ["adamw", "AdamW"],
    ]),
    rate: automatic(),
    epochs: automatic({ min: 1, step: 1 }),
    batch: automatic({ min: 1, step: 1, placeholder: "All rows" }),
    scale: select([
      ["#", "As is"],
      ["log(#)", "Logarithm"],
      ["sqrt(#)", "Square root"],
    ]),
    missing: select([
      ["", "Drop rows, up to half"],
      ["drop", "Drop rows, however many"],
      ["impute", "Impute"],
      ["error", "Refuse"],
    ]),
    penalty: select([
      ["", "None"],
      ["0", "Ridge"],
      ["1", "Lasso"],
      ["0.5", "Elastic net"],
    ]),
    alpha: automatic({ placeholder: "Cross-validated" }),
    weights: select([["", "None"], ...named(numbers.filter((column) => column.type === "number"))]),
    errors: select([
      ["", "Classical"],
      ["HC3", "Robust (HC3)"],
    ]),
    intercept: select([
      ["", "Yes"],
      ["no", "No"],
    ]),
    extra: h("textarea", { rows: 1 }),
  };
}

/** What is left undefined is not sent, so the request holds only what the user chose. */
function specOf(dataset, c, terms) {
  const given = (control) => (control.disabled || control.value === "" ? undefined : control.value);
  const amount = (control) => given(control) && Number(control.value);
  const solver = {
    method: "gd",
    optimizer: c.optimizer.value,
    learning_rate: amount(c.rate),
    epochs: amount(c.epochs),
    batch_size: amount(c.batch),
    // Someone who asks for a number of epochs expects to see them all.
    tolerance: given(c.epochs) && c.optimizer.value !== "auto" ? 0 : undefined,
  };
  return {
    dataset: dataset.id,
    target: term(c.scale.value, c.target.value, dataset.columns),
    features: [
      ...terms,
      ...c.extra.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
    ],
    validation: VALIDATIONS[c.validation.value],
    solver: c.method.value === "gd" ? solver : undefined,
    missing: given(c.missing),
    penalty: given(c.penalty) && { alpha: amount(c.alpha) ?? "cv", l1_ratio: amount(c.penalty) },
    weights: given(c.weights) && { column: c.weights.value },
    covariance: given(c.errors) && { type: c.errors.value },
    intercept: given(c.intercept) && false,
  };
}
