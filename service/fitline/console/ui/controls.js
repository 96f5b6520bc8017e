// The parts that forms and cards are made of.

import { hrefOf } from "../address.js";
import { fill, h } from "../dom.js";

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);
export const quietButton = (label, onclick, ariaLabel = null) =>
  h("button.quiet", { type: "button", onclick, ariaLabel }, label);
export const submit = (label) => h("button.primary", label);
export const link = (label, place) => h("a", { href: hrefOf(place) }, label);
export const card = (id, title, ...children) => h(`section.card#${id}`, h("h2", { tabIndex: -1 }, title), children);
export const part = (title, ...children) => h("div.part", h("h3", title), children);

/** One of the numbered cards of the workbench. */
export function step(...parts) {
  const section = card(...parts);
  section.classList.add("step");
  return section;
}

export function field(label, control, hint) {
  control.ariaLabel = label;
  const note = hint && h("small", hint);
  control.ariaDescription = note?.textContent ?? null;
  return h("label.field", h("span", label), control, note);
}

/** `choices` holds [value, label] pairs. */
export const select = (choices, value) =>
  h(
    "select",
    choices.map(([own, label]) => new Option(label, own, false, own === value)),
  );

/** A form that says which field is wrong, and unfolds it. A browser says nothing about one that is folded away. */
export function form(action, ...children) {
  const complaint = h("div.outcome");
  const element = h("form", { noValidate: true }, children, complaint);
  element.addEventListener("input", () => fill(complaint));
  element.onsubmit = (event) => {
    event.preventDefault();
    const wrong = element.querySelector(":invalid");
    if (!wrong) return action();
    wrong.closest("details")?.setAttribute("open", "");
    wrong.focus();
    const why = wrong.validity.valueMissing ? "Fill this in." : wrong.validationMessage;
    fill(complaint, h("div.note.failure", { role: "alert" }, h("p", `${wrong.ariaLabel}: ${why}`)));
  };
  return element;
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A range that breaks between its ends, and not at a date's hyphens. */
export const between = (least, greatest) => [h("span.whole", least), " to ", h("span.whole", greatest)];
