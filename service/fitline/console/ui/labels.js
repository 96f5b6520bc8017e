// Stored things, as every screen names them and links to them.

import { hrefOf } from "../address.js";
import { h } from "../dom.js";
import { familyOf } from "../families.js";
import { counted, moment } from "../format.js";
import { featureList, method } from "../results.js";

export const datasetName = (dataset) => dataset.names[0] ?? `Unnamed, ${moment(dataset.created_at)}`;
export const datasetChoice = (dataset) => [dataset.id, `${datasetName(dataset)} (${counted(dataset.n_rows, "row")})`];
/** For a job too, whose request may have a formula or no features. */
export const modelTitle = ({ spec }, most = 4) =>
  spec.formula ?? `${spec.target} from ${spec.features ? featureList(spec, most) : "the default features"}`;
export const modelPlace = (model) => ({ dataset: model.dataset_id, model: model.id });
export const nameTags = ({ names }) => names.map((name) => h("a.tag.name", { href: hrefOf({ name }) }, name));

/** The heading of a model's row in a table. `title` is its link, or whatever stands in for that. */
export const modelCell = (model, title, ...notes) =>
  h(
    "th.subject.model",
    { scope: "row" },
    title,
    " ",
    nameTags(model),
    h(
      "small",
      [
        method(model),
        model.spec.group_by && `for each ${model.spec.group_by}`,
        model.spec.absorb.length && `absorbing ${model.spec.absorb.join(", ")}`,
        ...notes,
      ]
        .filter(Boolean)
        .join(" · "),
    ),
  );

/** The score by which its family is judged, on held-out rows if there are any. */
export function scoreCell({ spec, metrics }) {
  const [{ field, name, show }] = familyOf(spec).scores;
  const scores = metrics.validation ?? metrics.train;
  return h(
    "td.numeric",
    scores ? [show(scores[field]), h("small", `${name}, ${metrics.validation ? "held out" : "training"}`)] : "–",
  );
}
