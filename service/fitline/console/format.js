// Numbers and values as people read them.

export const count = (n) => n.toLocaleString("en");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** To `digits` significant digits, but never rounding the whole part. */
export function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const text =
    size >= 1e12 || (size > 0 && size < 1e-4)
      ? value.toExponential(digits - 1).replace("e+", "e")
      : (value + 0).toLocaleString("en", {
          maximumSignificantDigits: Math.max(digits, Math.floor(Math.log10(size)) + 1),
        });
  return text.replaceAll("-", "−");
}

/** The digits that tell the ends of a range apart, unless only rounding errors do. */
export function digitsApart(lower, upper) {
  const needed = Math.ceil(Math.log10(Math.max(-lower, upper) / (upper - lower))) + 1;
  return needed > 4 && needed <= 12 ? needed : 4;
}

export const rangeText = (lower, upper) =>
  [lower, upper].map((end) => number(end, digitsApart(lower, upper))).join(" to ");

export const pValue = (p) => (p === null ? "–" : p < 0.001 ? "< 0.001" : p.toFixed(3));

/** An R² gets the digits that tell it from 1. */
export function share(value) {
  if (value === null || value < -10) return number(value);
  return value.toFixed(value > 0.999 && value < 1 ? 6 : 3).replace("-", "−");
}

/** The API gives dates as days since 1970. */
export function isoDate(days) {
  return new Date(Math.round(days * 86_400_000)).toISOString().replace(/(T00:00:00)?\.000Z$|Z$/, "");
}

export function valueOf(type, value) {
  return type === "date" && Number.isFinite(value) ? isoDate(value) : number(value, 6);
}

/** A time in the reader's own zone, with the month spelt out, since orders of numbers differ. */
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function fileSize(bytes) {
  const step = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${number(bytes / 1000 ** step, 2)} ${["B", "kB", "MB", "GB", "TB"][step]}`;
}
