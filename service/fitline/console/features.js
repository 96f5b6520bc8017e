// Picking the columns to predict from, and the form that each takes.

import { button, select } from "./controls.js";
import { h } from "./dom.js";
import { count } from "./format.js";

const FORMS = [
  ["#", "as is"],
  ["log(#)", "log"],
  ["sqrt(#)", "root"],
  ["poly(#, 2)", "quadratic"],
  ["poly(#, 3)", "cubic"],
  ["C(#)", "levels"],
];

/** Whether a column starts out ticked: those that a fit takes by default do. */
export const isPromising = (column, skipped) => !column.problem && !Object.hasOwn(skipped, column.name);

/** A column within a form such as `log(#)`. Backticks keep an odd name, or another column's name, from being misread. */
export function term(shape, name, columns) {
  if (shape === "#") return name;
  const around = (inner) => shape.split("#").join(inner);
  const isPlain = /^\w+$/.test(name) && !columns.some((column) => column.name === around(name));
  return around(isPlain ? name : `\`${name.replaceAll("`", "``")}\``);
}

/** `terms()` gives the ticked ones; `setAside(names)` takes out the columns that have another role. */
export function featurePicker({ columns, skipped }) {
  const choices = columns.map((column) => {
    const tick = h("input", {
      type: "checkbox",
      checked: isPromising(column, skipped),
      disabled: Boolean(column.problem),
    });
    const shape =
      column.type === "number" &&
      !column.problem &&
      Object.assign(select(FORMS), { ariaLabel: `Form of ${column.name}` });
    const label = h("label", { title: column.name }, tick, h("span", column.name));
    return {
      column,
      tick,
      shape,
      row: h("div.feature", label, shape || h("small", column.problem ? "unreadable" : column.type)),
    };
  });
  const search = h("input", {
    type: "search",
    placeholder: "Find a column",
    ariaLabel: "Find a column",
    hidden: columns.length <= 12,
  });
  const tally = h("span.muted");
  let aside = [];
  const offered = () => choices.filter(({ column }) => !aside.includes(column.name));
  const ticked = () => offered().filter(({ tick }) => tick.checked);

  function setAside(names) {
    aside = names;
    const wanted = search.value.toLowerCase();
    for (const { column, row } of choices)
      row.hidden = aside.includes(column.name) || !column.name.toLowerCase().includes(wanted);
    tally.textContent = `${count(ticked().length)} of ${count(offered().length)}`;
  }

  function tickShown(checked) {
    for (const { row, tick } of choices) if (!row.hidden && !tick.disabled) tick.checked = checked;
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  // Enter in the search box would start a fit.
  search.onkeydown = (event) => event.key !== "Enter";
  const element = h(
    "div.stack.tight",
    { role: "group", ariaLabel: "Features" },
    h(
      "div.row",
      h("span.label", "From"),
      tally,
      h("span.spacer"),
      search,
      button("All", () => tickShown(true)),
      button("None", () => tickShown(false)),
    ),
    h(
      "div.features",
      choices.map(({ row }) => row),
    ),
  );
  const terms = () => ticked().map(({ column, shape }) => term(shape ? shape.value : "#", column.name, columns));
  return { element, terms, setAside };
}
