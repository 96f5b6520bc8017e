// Each feature's test, in plain words.

import { ask, pathOf } from "../api.js";
import { h, table } from "../dom.js";
import { count, number, pValue } from "../format.js";

// The first whose bound the p-value is under.
const VERDICTS = [
  { under: 0.001, words: "Clearly matters", style: ".good" },
  { under: 0.05, words: "Probably matters", style: ".good" },
  { under: Infinity, words: "No clear sign that it matters", style: "" },
];

export async function testsTab(model, query) {
  const { terms, df_denominator } = await ask({ path: pathOf("models", model.id, "anova"), query });
  const rows = terms
    .toSorted((a, b) => (a.p_value ?? 1) - (b.p_value ?? 1) || b.statistic - a.statistic)
    .map((test) =>
      h(
        "tr",
        h("th", { scope: "row" }, test.term),
        h("td", verdict(test)),
        h("td.numeric.optional", count(test.df)),
        h("td.numeric.optional", number(test.statistic, 3)),
        h("td.numeric.optional", pValue(test.p_value)),
      ),
    );
  const figures = ["Coefficients", df_denominator === null ? "χ²" : "F", "p"].map((name) =>
    h("th.numeric.optional", name),
  );
  return [
    h(
      "p.muted",
      "Whether each feature tells more than chance would, once the others are known. Of twenty that do not matter, one passes as probable.",
    ),
    table("Tests", [h("th", "Feature"), h("th", "Verdict"), figures], rows),
  ];
}

function verdict({ df, p_value }) {
  if (p_value === null)
    return h("span.muted", df === 0 ? "The other features determine it" : "Cannot be tested on these rows");
  const { words, style } = VERDICTS.find(({ under }) => p_value < under);
  return h(`span.tag.wraps${style}`, words);
}
