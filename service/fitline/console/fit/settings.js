// The controls for a request's fields other than its terms. Each shows any value of its field, and gives it back whole.
//
// A setting is `{elements, show(spec), read()}`. `read` gives its fields, and leaves out what is at its default.

import { h } from "../dom.js";
import { field, select } from "../ui/controls.js";
import { numberIn, numberInput } from "../ui/numbers.js";

/** One text for equal values, whatever their order, and whether or not their nulls are filled in. */
function canonical(value) {
  const tidy = (_, part) =>
    part?.constructor === Object
      ? Object.fromEntries(
          Object.entries(part)
            .filter(([, each]) => each !== null)
            .sort(),
        )
      : part;
  return JSON.stringify(value ?? null, tidy);
}

const describe = (value) =>
  value?.constructor === Object
    ? Object.entries(value)
        .filter(([, each]) => each !== null)
        .flat()
        .join(" ")
    : [value].flat().join(", ");

/** A menu of [value, label] pairs, of which the first is the service's default. It gains any other value that it is shown. */
function menu(name, label, choices) {
  const control = select(choices.map(([value, text]) => [canonical(value), text]));
  return {
    control,
    elements: [field(label, control)],
    show(spec) {
      const value = canonical(spec[name] ?? choices[0][0]);
      if (![...control.options].some((option) => option.value === value))
        control.add(new Option(describe(spec[name]), value));
      control.value = value;
    },
    read: () => (control.selectedIndex > 0 ? { [name]: JSON.parse(control.value) } : {}),
  };
}

function text(name, label, hint) {
  const control = h("input", { spellcheck: false, autocapitalize: "off" });
  return {
    elements: [field(label, control, hint)],
    show: (spec) => (control.value = spec[name] ?? ""),
    read: () => ({ [name]: control.value.trim() || undefined }),
  };
}

/** Fields without a control go along as they came. */
function carried(defaults) {
  let kept;
  const differing = (spec) => Object.keys(defaults).filter((name) => (spec[name] ?? defaults[name]) !== defaults[name]);
  return {
    elements: [],
    show: (spec) => (kept = Object.fromEntries(differing(spec).map((name) => [name, spec[name]]))),
    read: () => kept,
  };
}

/** Hides a control's field, and keeps the form from checking it. */
function enable(control, isOn) {
  control.disabled = control.parentElement.hidden = !isOn;
}

function showNumber(control, value) {
  control.value = value ?? "";
  control.setCustomValidity("");
}

export function familySetting() {
  const control = select([
    ["gaussian", "A number"],
    ["binomial", "Yes or no (logistic)"],
    ["poisson", "A count (Poisson)"],
    ["gamma", "A skewed amount (gamma)"],
    ["huber", "A number with outliers (Huber)"],
    ["quantile", "A median or quantile"],
  ]);
  const quantile = numberInput({ least: 0, placeholder: "0.5" });
  return {
    control,
    elements: [field("Treat it as", control), field("Quantile", quantile)],
    show(spec) {
      control.value = spec.family;
      showNumber(quantile, spec.quantile);
    },
    read() {
      enable(quantile, control.value === "quantile");
      const family = control.value === "gaussian" ? undefined : control.value;
      return { family, quantile: quantile.disabled ? undefined : numberIn(quantile.value) };
    },
  };
}

function penaltySetting() {
  const kind = menu("l1_ratio", "Penalty", [
    [null, "None"],
    [0, "Ridge"],
    [1, "Lasso"],
    [0.5, "Elastic net"],
  ]);
  const alpha = numberInput({ least: 0, placeholder: "Cross-validated" });
  let standardize;
  return {
    elements: [kind.elements, field("Penalty’s alpha", alpha)],
    show({ penalty }) {
      kind.show(penalty ?? {});
      showNumber(alpha, penalty?.alpha === "cv" ? null : penalty?.alpha);
      standardize = penalty?.standardize === false ? false : undefined;
    },
    read() {
      enable(alpha, kind.control.selectedIndex > 0);
      return alpha.disabled ? {} : { penalty: { alpha: numberIn(alpha.value) ?? "cv", ...kind.read(), standardize } };
    },
  };
}

function solverSetting() {
  const method = select([
    ["", "Exact solution"],
    ["auto", "Gradient descent"],
    ["sgd", "SGD"],
    ["adam", "Adam"],
    ["adamw", "AdamW"],
  ]);
  const rate = numberInput({ least: 0, placeholder: "Automatic" });
  const epochs = numberInput({ least: 1, whole: true, placeholder: "Automatic" });
  const batch = numberInput({ least: 1, whole: true, placeholder: "All rows" });
  let shown;
  return {
    elements: [
      field("Method", method),
      field("Learning rate", rate),
      field("Epochs", epochs),
      field("Batch size", batch),
    ],
    show({ solver }) {
      shown = JSON.parse(canonical(solver ?? {}));
      if (shown.method === "gd") shown.optimizer ??= shown.learning_rate ? "sgd" : "auto";
      method.value = shown.optimizer ?? "";
      showNumber(rate, shown.learning_rate);
      showNumber(epochs, shown.epochs);
      showNumber(batch, shown.batch_size);
    },
    read() {
      const optimizer = method.value;
      enable(rate, optimizer && optimizer !== "auto");
      for (const control of [epochs, batch]) enable(control, optimizer);
      if (!optimizer) return {};
      const solver = {
        ...(optimizer === shown.optimizer && shown),
        method: "gd",
        optimizer,
        learning_rate: rate.disabled ? undefined : numberIn(rate.value),
        epochs: numberIn(epochs.value),
        batch_size: numberIn(batch.value),
      };
      // Someone who asks for a number of epochs expects to see them all.
      if (solver.epochs && solver.epochs !== shown.epochs && optimizer !== "auto") solver.tolerance = 0;
      return { solver };
    },
  };
}

const namesOf = ({ columns }, kind) =>
  columns.filter(({ type, problem }) => type === kind && !problem).map(({ name }) => name);

export const validationSetting = (dataset) =>
  menu("validation", "Check it on", [
    [null, "Nothing: train on all rows"],
    [{ fraction: 0.2 }, "20% of rows, held out"],
    ...namesOf(dataset, "date").map((by) => [{ last: 0.2, by }, `The latest 20%, by ${by}`]),
    [{ folds: 5 }, "5 folds, in turn"],
  ]);

export function furtherSettings(dataset) {
  const categories = namesOf(dataset, "category");
  return [
    menu("missing", "Missing values", [
      [null, "Drop rows, up to half"],
      ["drop", "Drop rows, however many"],
      ["impute", "Impute"],
      ["error", "Refuse"],
    ]),
    menu("weights", "Weights", [
      [null, "None"],
      ...namesOf(dataset, "number").map((column) => [{ column, kind: "precision" }, column]),
    ]),
    menu("covariance", "Standard errors", [
      [{ type: "classical" }, "Classical"],
      [{ type: "HC1" }, "Robust (HC1)"],
      [{ type: "HC3" }, "Robust (HC3)"],
      [{ type: "HAC" }, "For a time series (HAC)"],
      ...categories.map((column) => [{ type: "cluster", column }, `Clustered by ${column}`]),
    ]),
    menu("group_by", "A fit for each", [[null, "No: one for all rows"], ...categories.map((name) => [name, name])]),
    menu("absorb", "Absorb the levels of", [[[], "Nothing"], ...categories.map((name) => [[name], name])]),
    menu("unseen", "A new level", [
      ["error", "Is refused"],
      ["average", "Counts as the average"],
    ]),
    penaltySetting(),
    solverSetting(),
    text("where", "Only rows where", "Such as area > 40"),
    text("offset", "Offset", "Such as log(exposure)"),
    carried({ seed: 0, timezone: null }),
  ];
}
