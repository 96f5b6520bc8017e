// The models of one dataset, side by side.

import { address, go } from "../address.js";
import { page } from "../api.js";
import { h, table } from "../dom.js";
import { count } from "../format.js";
import { button, card } from "../ui/controls.js";
import { derived, reveal } from "../ui/derived.js";
import { modelCell, modelTitle, scoreCell } from "../ui/labels.js";

export const siblings = (dataset) =>
  derived(
    ({ model }) => model ?? "",
    (place) => load(dataset, place.model),
    { live: true },
  );

async function load(dataset, shownId) {
  const { items } = await page("models", [["dataset", dataset.id]]);
  const rows = items.map((model) =>
    h(
      "tr",
      modelCell(
        model,
        modelTitle(model, 10),
        (model.spec.validation?.folds || model.spec.validation?.fold_column) && "scored by folds",
      ),
      h("td.numeric.optional", count(model.n_rows)),
      scoreCell(model),
      h("td.numeric", model.id === shownId ? h("span.muted", "Shown") : button("Show", () => show(model))),
    ),
  );
  const advice = "Newest first. Held-out scores compare fairly between models of one target, checked in the same way.";
  const headings = [h("th", "Model"), h("th.numeric.optional", "Rows"), h("th.numeric", "Score"), h("td")];
  return (
    items.length > 0 &&
    card("siblings", "Models of this dataset", h("p.muted", advice), table("Models", headings, rows))
  );
}

function show({ id }) {
  const { dataset, tab } = address();
  reveal("model");
  go({ dataset, model: id, tab });
}
