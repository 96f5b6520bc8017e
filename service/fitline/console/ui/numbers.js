// A field for a number, with either decimal mark. A browser's own takes 1,5 for 15 in some languages.

import { h } from "../dom.js";

// The page itself writes 1,500 for fifteen hundred, which half the world reads as one and a half.
const AMBIGUOUS = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** Undefined for no text, and NaN for text that is no number. */
export function numberIn(text) {
  const typed = text.replace(/\s/g, "").replace("−", "-");
  if (!typed) return undefined;
  if (AMBIGUOUS.test(typed)) return NaN;
  if (/^[-+]?\d{1,3}(,\d{3})+(\.\d*)?$/.test(typed) && !/^[-+]?0/.test(typed)) return Number(typed.replaceAll(",", ""));
  if (/^[-+]?\d{1,3}(\.\d{3})+,\d*$/.test(typed)) return Number(typed.replaceAll(".", "").replace(",", "."));
  return Number(typed.replace(",", "."));
}

function objection(text, { least = -Infinity, whole = false }) {
  const value = numberIn(text);
  if (value === undefined) return "";
  if (AMBIGUOUS.test(text.trim()))
    return `Write ${text.replace(",", "")} or ${text.replace(",", ".")}, whichever you mean.`;
  if (!Number.isFinite(value)) return "This is not a number.";
  if (whole && !Number.isInteger(value)) return "Give a whole number.";
  return value < least ? `Give ${least} or more.` : "";
}

export function numberInput({ least, whole, ...properties } = {}) {
  // A phone's decimal keyboard has no minus.
  const input = h("input", { inputMode: least >= 0 ? "decimal" : "text", autocomplete: "off", ...properties });
  input.addEventListener("input", () => input.setCustomValidity(objection(input.value, { least, whole })));
  return input;
}
