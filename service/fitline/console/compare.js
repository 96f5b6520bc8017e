// The models of one dataset, side by side.

import { button, clearSections, section } from "./controls.js";
import { h, table } from "./dom.js";
import { count, number, share } from "./format.js";
import { featureList, method } from "./results.js";

const SCORES = [
  { label: "Rows", style: ".optional", of: (model) => count(model.n_rows) },
  { label: "Training R²", style: "", of: ({ metrics }) => share(metrics.train.r2) },
  { label: "Held-out R²", style: "", of: ({ metrics }) => share(metrics.validation?.r2 ?? null) },
  { label: "Held-out RMSE", style: ".optional", of: ({ metrics }) => number(metrics.validation?.rmse) },
];

export function comparison(models, shownId, onChoose) {
  if (!models.length) return clearSections("compare");
  const headings = SCORES.map(({ label, style }) => h(`th.numeric${style}`, label));
  const rows = models.map((model) =>
    h(
      "tr",
      subject(model),
      SCORES.map(({ style, of }) => h(`td.numeric${style}`, of(model))),
      h("td.numeric", model.id === shownId ? h("span.muted", "Shown") : button("Show", () => onChoose(model.id))),
    ),
  );
  const advice = "Newest first. Held-out scores compare fairly between models of one target, checked in the same way.";
  const content = table("Models", [h("th", "Model"), ...headings, h("td")], rows);
  section("compare", "Models of this dataset", h("p.muted", advice), content);
}

function subject(model) {
  const { spec, names } = model;
  return h(
    "th.subject",
    { scope: "row", title: spec.features.join(", ") },
    `${spec.target} from ${featureList(spec, 10)} `,
    names.map((name) => h("span.tag.name", name)),
    h("small", method(model), (spec.validation?.folds || spec.validation?.fold_column) && ", scored by folds"),
  );
}
