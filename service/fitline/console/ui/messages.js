// The service's messages, for people who click. Ways out come from a message's `remedies` and `code`, never its text.
//
// `offer(remedy, code)` gives the `{label, act}` of a button, or nothing. It is asked once without a remedy, for the code.

import { h } from "../dom.js";
import { notices } from "../results.js";
import { button } from "./controls.js";

/** A message that advises on how to write a request has a `cause`, which is the message without that advice. */
function explained({ message, cause, code, remedies = [] }, offer, ...buttons) {
  const ways = [...remedies, null].map((remedy) => offer(remedy, code)).filter(Boolean);
  buttons.unshift(...ways.map(({ label, act }) => button(label, act)));
  return [h("p", cause ?? message), buttons.length > 0 && h("div.row", buttons)];
}

export const failure = (refusal, offer = () => null, ...buttons) =>
  h("div.note.failure", { role: "alert" }, explained(refusal, offer, ...buttons));

export const warnings = (all, offer = () => null) => notices(all, (warning) => explained(warning, offer));

/** An offer of one button, for a refusal that suggests `force`. */
export const forcing = (label, act) => (remedy) => (remedy?.parameter === "force" ? { label, act } : null);
