// Picking the columns to predict from, and the form that each takes.

import { h } from "../dom.js";
import { count } from "../format.js";
import { quietButton, select } from "../ui/controls.js";
import { proposedShapes } from "./proposals.js";
import { term } from "./terms.js";

// A form is one or more shapes, joined by "+".
const NUMBER_FORMS = {
  "#": "as is",
  "log(#)": "log",
  "sqrt(#)": "root",
  "ns(#, 4)": "curve",
  "poly(#, 2)": "quadratic",
  "poly(#, 3)": "cubic",
  "C(#)": "levels",
};
const DATE_FORMS = ["#", "#+month(#)", "#+weekday(#)", "#+month(#)+weekday(#)", "month(#)", "weekday(#)", "hour(#)"];

function formsOf(column, dataset) {
  if (column.type !== "date") return column.type === "number" ? Object.entries(NUMBER_FORMS) : [["#"]];
  const label = (form) => form.replaceAll("(#)", "").replace("#", "trend").replaceAll("+", ", ");
  return [...new Set([proposedShapes(column, dataset).join("+"), ...DATE_FORMS])].map((form) => [form, label(form)]);
}

function choiceOf(column, dataset) {
  const { name, problem, type } = column;
  const forms = formsOf(column, dataset);
  const tick = h("input", { type: "checkbox", disabled: Boolean(problem) });
  const form = Object.assign(select(forms), { ariaLabel: `Form of ${name}` });
  const kind = forms.length > 1 && !problem ? form : h("small", problem ? "unreadable" : type);
  const termsOf = (shapes) => shapes.split("+").map((shape) => term(shape, name, dataset.columns));

  /** Takes the longest of its forms that the set has all terms of, and takes those out. */
  function claim(features) {
    const held = forms
      .map(([shapes]) => shapes)
      .filter((shapes) => termsOf(shapes).every((each) => features.has(each)));
    tick.checked = held.length > 0;
    form.value = held.sort((a, b) => b.length - a.length)[0] ?? forms[0][0];
    for (const each of termsOf(form.value)) if (tick.checked) features.delete(each);
  }

  const row = h(`div.feature.${type}`, h("label", tick, h("span", name)), kind);
  return { name, tick, row, claim, terms: () => termsOf(form.value) };
}

/**
 * `terms()` gives the ticked ones, and `setAside(names)` takes out the columns that have another role.
 * `show(features, spare)` ticks those and the column `spare`, and tells whether it has a way to show them all.
 */
export function featurePicker(dataset, ...actions) {
  const choices = dataset.columns.map((column) => choiceOf(column, dataset));
  const search = h("input", {
    type: "search",
    placeholder: "Find a column",
    ariaLabel: "Find a column",
    hidden: choices.length <= 12,
  });
  const tally = h("span.muted");
  let aside = [];
  let order = new Map();
  const offered = () => choices.filter(({ name }) => !aside.includes(name));
  const ticked = () => offered().filter(({ tick }) => tick.checked);

  function setAside(names) {
    aside = names;
    const wanted = search.value.toLowerCase();
    for (const { name, row } of choices) row.hidden = aside.includes(name) || !name.toLowerCase().includes(wanted);
    tally.textContent = `${count(ticked().length)} of ${count(offered().length)}`;
  }

  function show(features, spare) {
    order = new Map(features.map((feature, at) => [feature, at]));
    const unclaimed = new Set(features);
    for (const choice of choices) {
      choice.claim(unclaimed);
      choice.tick.checked ||= choice.name === spare;
    }
    return unclaimed.size === 0;
  }

  /** In the order of the columns, unless they are just those that were shown. */
  function terms() {
    const found = ticked().flatMap((choice) => choice.terms());
    return found.every((each) => order.has(each)) ? found.sort((a, b) => order.get(a) - order.get(b)) : found;
  }

  function tickShown(checked) {
    for (const { row, tick } of choices) if (!row.hidden && !tick.disabled) tick.checked = checked;
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // Enter in the search box would start a fit.
  search.onkeydown = (event) => event.key !== "Enter";
  const buttons = [quietButton("All", () => tickShown(true)), quietButton("None", () => tickShown(false)), actions];
  const element = h(
    "div.stack.tight",
    { role: "group", ariaLabel: "Features" },
    h("div.row", h("span.label", "From"), tally, h("span.spacer"), search, buttons),
    h(
      "div.features",
      choices.map(({ row }) => row),
    ),
  );
  return { element, terms, setAside, show };
}
