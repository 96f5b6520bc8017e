// What each input does to the prediction, in plain words.

import { ask, pathOf } from "../api.js";
import { h, table } from "../dom.js";
import { digitsApart, number, rangeText } from "../format.js";
import { intervalBar } from "../results.js";
import { warnings } from "../ui/messages.js";
import { quantity } from "./answers.js";

const NAMED_PARTS = {
  month: (n) => new Date(2001, n - 1).toLocaleString("en", { month: "long" }),
  // 1 January 2001 was a Monday.
  weekday: (n) => new Date(2001, 0, n).toLocaleString("en", { weekday: "long" }),
  quarter: (n) => `quarter ${n}`,
  hour: (n) => `${n}:00`,
};

export async function effectsTab(model, query) {
  const answer = await ask({ path: pathOf("models", model.id, "effects"), query });
  const unit = unitOf(model);
  const hasLimits = answer.effects.some((effect) => effect.ci_lower !== null);
  const limits = hasLimits && [h("th.numeric.optional", "95% interval"), h("th.centred.optional", "Against 0")];
  // A category of many levels would bury what follows it, so the shortest come first.
  const inputs = Map.groupBy(answer.effects, ({ term }) => term.split("[")[0]);
  const effects = [...inputs.values()].sort((a, b) => a.length - b.length).flat();
  const rows = effects.map((effect) => row(effect, changeOf(effect.term, model, query.length > 0), unit, hasLimits));
  return [
    h(
      "p.muted",
      "On average over the training rows, with the other inputs held still. A pattern in data need not be a cause.",
    ),
    warnings(answer.warnings),
    table("Effects", [h("th", "Where"), h("th.wraps", `${unit.subject} is`), limits], rows),
  ];
}

/** How to say a change in this model's prediction. That of a logarithm is a percentage. */
function unitOf(model) {
  const { spec, target_column: column, target_type: type } = model;
  const plain = {
    subject: quantity(model, spec.target),
    of: (change) => change,
    suffix: "",
    words: ["lower", "higher"],
  };
  if (spec.family === "binomial") return { ...plain, of: (change) => 100 * change, suffix: " points" };
  if (type === "date" && spec.target === column) return { ...plain, suffix: " days", words: ["earlier", "later"] };
  const isLogarithm = spec.target.replaceAll("`", "") === `log(${column.replaceAll("`", "")})`;
  return isLogarithm
    ? { ...plain, subject: quantity(model, column), of: (change) => 100 * Math.expm1(change), suffix: "%" }
    : plain;
}

/** The change of input that an effect is about. A slope is shown `times` over, for a step that suits the input's range. */
function changeOf(term, { spec, inputs, references }, isOfGroup) {
  const input = inputs.find(({ name }) => name === term);
  const span = input && input.max - input.min;
  // A wave comes back to where it began, so its slope says nothing of a long step.
  const isWave = spec.features.some((feature) => feature.includes("fourier(") && feature.includes(term));
  if (input?.type === "date") {
    const [times, step] = span > 365 && !isWave ? [365.25, "a year"] : [1, "a day"];
    return { words: [h("strong", term), ` is ${step} later`], times };
  }
  if (input?.type === "boolean") return { words: [h("strong", term), " is true, not false"] };
  if (input) {
    const times = span > 0 && (span < 1 || (span >= 1000 && !isWave)) ? 10 ** (Math.floor(Math.log10(span)) - 1) : 1;
    return { words: [h("strong", term), ` is ${number(times)} more`], times };
  }
  const category = Object.keys(references).find((name) => term.startsWith(`${name}[`));
  if (!category) return { words: [h("strong", term), term.endsWith("]") ? "" : " is true, not false"] };
  const [, part, column] =
    (!inputs.some(({ name }) => name === category) && category.match(/^(month|weekday|quarter|hour)\((.*)\)$/)) || [];
  const named = (level) => (part && /^\d+$/.test(level) ? NAMED_PARTS[part](Number(level)) : level);
  const level = named(term.slice(category.length + 1, -1));
  // A group that lacks the model's reference level has another.
  const reference = isOfGroup ? "its first level" : named(references[category]);
  return { words: [h("strong", column ?? category), ` is ${level}, not ${reference}`] };
}

function row(effect, { words, times = 1 }, unit, hasLimits) {
  const [estimate, lower, upper] = [effect.estimate, effect.ci_lower, effect.ci_upper].map((value) =>
    unit.of(value * times),
  );
  const isKnown = effect.ci_lower !== null;
  const size = number(Math.abs(estimate), isKnown ? digitsApart(lower, upper) - 1 : 3) + unit.suffix;
  const verdict =
    effect.estimate === null
      ? h("span.muted", "not known from these rows")
      : estimate === 0
        ? h("span.muted", "the same")
        : [
            h("strong", size),
            ` ${unit.words[Number(estimate > 0)]}`,
            lower < 0 && upper > 0 && h("span.muted", ", which may be chance"),
          ];
  return h(
    "tr",
    h("th.plain", { scope: "row" }, words),
    h("td", verdict),
    hasLimits && [
      h("td.numeric.optional", isKnown ? rangeText(lower, upper) + unit.suffix : "–"),
      h("td.optional", isKnown && intervalBar(effect)),
    ],
  );
}
