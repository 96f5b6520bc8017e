// The service's messages, for people who click. Ways out come from a message's `remedies` and `code`, never its text.
//
// `offer(remedy, code)` gives the `{label, act}` of a button, or nothing. It is asked once without a remedy, for the code.

import { h } from "../dom.js";
import { notices } from "../results.js";
import { button } from "./controls.js";

// What the service says to those who write requests, and what to say in its place.
const FOR_PROGRAMMERS = [
  [/ \(\?\w+\)|, given as \?\w+,|; GET \/\w+ lists them|, such as \{"alpha": "cv"\}/g, ""],
  [/ (If it was sent|Send a table, as) with `curl.*| POST \/names\/.*| To give it to a model of your choice.*/g, ""],
  [
    /(give |with )?\{?"covariance": \{"type": "(\w+)"\}\}?/g,
    (_, verb, type) => `${verb === "give " ? "choose " : (verb ?? "")}${type} standard errors`,
  ],
  [/For yes or no, set family to "binomial"/g, "Under “Treat it as”, choose yes or no"],
  [/give "validation": \{"last".*"\}(?=\.( For |$))/g, "choose them under “Check it on”"],
  [/^\?types\b/g, "“Column types”"],
  [/\bThe body\b/g, "The file"],
];

/** A remedy as messages spell it: `?missing=no%20value`. */
function spelt({ parameter, value }) {
  const escaped = (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  const quoted = encodeURIComponent(value ?? "").replace(/[!'()*]/g, escaped);
  return `?${parameter}=${quoted.replaceAll("%3A", ":")}`;
}

/** The text, with the label of each remedy's button in its place. A sentence about one that has no button goes. */
function worded(text, ways) {
  const spellings = ways.map(({ remedy, label }) => ({ spelling: spelt(remedy), label }));
  // The longest first, since `?encoding=` starts `?encoding=utf-8`.
  for (const { spelling, label } of spellings.sort((a, b) => b.spelling.length - a.spelling.length)) {
    const at = text.indexOf(spelling);
    if (at < 0) continue;
    const before = text.slice(0, at);
    const after = text.slice(at + spelling.length);
    const choose = (verb) => (/^[A-Z]/.test(verb) ? "Choose " : "choose ");
    text = label
      ? `${before.replace(/\b(give|add|upload it with|(?<=or )with) $/i, choose)}“${label}”${after}`
      : before.slice(0, before.lastIndexOf(". ") + 1) + after.replace(/^.*?(\.(?= )|$)/, "");
  }
  return FOR_PROGRAMMERS.reduce((plain, [phrase, words]) => plain.replace(phrase, words), text).trim();
}

function explained({ message, code, remedies = [] }, offer, ...buttons) {
  const ways = remedies.map((remedy) => ({ remedy, ...offer(remedy, code) }));
  const offered = [...ways, offer(null, code)].filter((way) => way?.act);
  buttons.unshift(...offered.map(({ label, act }) => button(label, act)));
  return [h("p", worded(message, ways)), buttons.length > 0 && h("div.row", buttons)];
}

export const failure = (refusal, offer = () => null, ...buttons) =>
  h("div.note.failure", { role: "alert" }, explained(refusal, offer, ...buttons));

export const warnings = (all, offer = () => null) => notices(all, (warning) => explained(warning, offer));

/** An offer of one button, for a refusal that suggests `force`. */
export const forcing = (label, act) => (remedy) => (remedy?.parameter === "force" ? { label, act } : null);
