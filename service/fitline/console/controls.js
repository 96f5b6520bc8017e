// The parts that forms are made of, and the place where a request's outcome appears.

import { Refusal } from "./api.js";
import { fill, h, sentence } from "./dom.js";

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);
export const submit = (label) => h("button.primary", label);
export const numberInput = (properties) => h("input", { type: "number", step: "any", ...properties });

export function field(label, control, hint) {
  control.ariaLabel = label;
  const note = hint && h("small", hint);
  control.ariaDescription = note?.textContent ?? null;
  return h("label.field", h("span", label), control, note);
}

/** `choices` holds [value, label] pairs. */
export function select(choices, value) {
  return h(
    "select",
    choices.map(([own, label]) => new Option(label, own, false, own === value)),
  );
}

export function form(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return h("form", { onsubmit }, ...children);
}

export const failure = (message, remedies = [], waysOut = () => null) =>
  h("div.note.failure", { role: "alert" }, sentence(message, remedies), waysOut(remedies));

/**
 * `run(label, work, waysOut)` shows `label` while `work` runs, then whatever it returns, or its refusal
 * with the buttons that `waysOut(remedies)` gives.
 * A later run overtakes an earlier one; `work` is given a function that tells whether that has happened.
 */
export function outcome() {
  const place = h("div.outcome");
  let latest = 0;
  place.run = async (label, work, waysOut) => {
    const turn = ++latest;
    const isCurrent = () => turn === latest && place.isConnected;
    fill(place, label && h("p.muted.working", { role: "status" }, label));
    try {
      const result = await work(isCurrent);
      if (turn === latest) fill(place, result);
    } catch (error) {
      if (turn === latest) fill(place, failure(error.message, error.remedies, waysOut));
      if (!(error instanceof Refusal)) throw error;
    }
  };
  return place;
}

/** Fills one of the page's sections, and shows it. */
export function section(id, title, ...children) {
  return Object.assign(fill(document.getElementById(id), h("h2", { tabIndex: -1 }, title), ...children), {
    hidden: false,
  });
}

export function clearSections(...ids) {
  for (const id of ids) fill(document.getElementById(id)).hidden = true;
}

/** Moves the keyboard and the eye to a section. */
export function goTo(id) {
  document.querySelector(`#${id} h2`).focus({ preventScroll: true });
  document.getElementById(id).scrollIntoView();
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A range that breaks between its ends, and not at a date's hyphens. */
export const between = (least, greatest) => [h("span.whole", least), " to ", h("span.whole", greatest)];
