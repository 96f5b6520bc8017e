// The form for a fit. It shows any request, and gives the request that it shows.

import { h } from "../dom.js";
import { field, form, quietButton, select } from "../ui/controls.js";
import { featurePicker } from "./features.js";
import { possibleTargets, proposedFamily } from "./proposals.js";
import { familySetting, furtherSettings, validationSetting } from "./settings.js";
import { formulaOf, term } from "./terms.js";

const SCALES = [
  ["#", "As is"],
  ["log(#)", "Logarithm"],
  ["sqrt(#)", "Square root"],
];

/** `onChange` hears of each edit, and `onSubmit` of the request to fit. */
export function fitForm(dataset, { onChange, onSubmit }, actions) {
  const { columns } = dataset;
  const targets = possibleTargets(dataset);
  const target = select(targets.map(({ name }) => [name, name]));
  const scale = select(SCALES);
  const formula = h("textarea.code", { rows: 2, required: true, spellcheck: false, autocapitalize: "off" });
  const toFormula = quietButton("Write a formula", () => switchTo(true));
  const picker = featurePicker(dataset, toFormula);
  const family = familySetting();
  const main = [family, validationSetting(dataset)];
  const further = furtherSettings(dataset);
  const settings = [...main, ...further];
  const picked = [field("Predict", target), field("Target’s scale", scale), picker.element];
  const written = h(
    "div.stack.tight",
    { hidden: true },
    field("Formula", formula, "As in R: log(price) ~ area * city + ns(age, 4) + month(sold)"),
    h(
      "div.row",
      quietButton("Pick columns instead", () => switchTo(false)),
    ),
  );
  const more = h(
    "details",
    h("summary", "More options"),
    h(
      "div.fields",
      picked[1],
      further.map((each) => each.elements),
    ),
  );
  const element = form(
    () => onSubmit(read()),
    h(
      "div.fields.main",
      picked[0],
      main.map((each) => each.elements),
    ),
    picker.element,
    written,
    more,
    actions,
  );
  // The terms that the formula was written from. Until it is edited they are sent as they are, in their order.
  let source;

  const pickedTerms = () => ({ target: term(scale.value, target.value, columns), features: picker.terms() });

  function write(terms) {
    source = { terms, text: terms.formula ?? formulaOf({ ...terms, features: terms.features ?? ["."] }, columns) };
    formula.value = source.text;
  }

  function useFormula(isOn) {
    written.hidden = formula.disabled = !isOn;
    for (const each of picked) each.hidden = isOn;
  }

  function switchTo(isFormula) {
    if (isFormula) write(pickedTerms());
    useFormula(isFormula);
    (isFormula ? formula : toFormula).focus();
    onChange();
  }

  function read() {
    const fields = Object.assign({}, ...settings.map((setting) => setting.read()));
    picker.setAside([target.value, fields.weights?.column, fields.group_by, ...(fields.absorb ?? [])]);
    const asWritten = () => (formula.value === source.text ? source.terms : { formula: formula.value });
    const terms = written.hidden ? pickedTerms() : asWritten();
    return { dataset: dataset.id, ...terms, ...fields };
  }

  /** What the menus and ticks cannot say is shown as a formula. */
  function show(spec) {
    // A job's request is as it was sent, so it may have a formula, or leave the features to the service.
    const { features } = spec;
    const intercept = spec.intercept === false && !spec.absorb?.length ? false : undefined;
    const spellings = targets.flatMap(({ name }) => SCALES.map(([shape]) => ({ name, shape })));
    const match = spellings.find(({ name, shape }) => term(shape, name, columns) === spec.target);
    target.value = match?.name ?? target.value;
    scale.value = match?.shape ?? "#";
    for (const setting of settings) setting.show(spec);
    const isPickable = features && picker.show(features, target.value) && match && intercept === undefined;
    const exclude = spec.exclude?.length ? spec.exclude : undefined;
    write(
      spec.formula
        ? { formula: spec.formula, exclude }
        : { target: spec.target, features, intercept, exclude: features ? undefined : exclude },
    );
    useFormula(!written.hidden);
    // A column that has another role is not offered, so this also finds one that is a feature as well.
    if (!isPickable || (written.hidden && read().features.length !== features.length)) useFormula(true);
    more.open ||=
      further.some((setting) => JSON.stringify(setting.read()) !== "{}") || (written.hidden && scale.value !== "#");
    onChange();
  }

  target.oninput = () => (family.control.value = proposedFamily(targets[target.selectedIndex], dataset));
  element.addEventListener("input", onChange);
  return { element, read, show };
}
