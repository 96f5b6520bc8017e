// What the overview says of each name, model and dataset, and how they are deleted.

import { pathOf, send } from "../api.js";
import { h } from "../dom.js";
import { count, counted, fileSize, moment } from "../format.js";
import { method } from "../results.js";
import { link, quietButton } from "../ui/controls.js";
import { refresh } from "../ui/derived.js";
import { confirmed } from "../ui/dialog.js";
import { datasetName, modelCell, modelPlace, modelTitle, scoreCell } from "../ui/labels.js";

const timeCell = (time) => h("td.muted.whole.optional", time ? moment(time) : "–");

/** Each listing has its `items`, the words that find one, and its table. A failed deletion is reported in `result`. */
export function listings({ names, models, datasets }, result) {
  const byId = new Map([...models, ...datasets].map((each) => [each.id, each]));
  const sourceOf = ({ dataset_id: id }) => (byId.has(id) ? datasetName(byId.get(id)) : id && "dataset deleted");
  const tagsOf = (model) => Object.entries(model.tags).map((tag) => tag.join(":"));
  const modelWords = (model) => [
    model.id,
    model.names,
    model.spec.target,
    model.spec.features,
    method(model),
    sourceOf(model),
    tagsOf(model),
  ];

  function deleteCell(label, consequence, call) {
    async function remove() {
      if (!(await confirmed(`Delete ${label}?`, `${consequence()} This cannot be undone.`, "Delete"))) return;
      await result.run("", async () => void (await send({ method: "DELETE", ...call })));
      result.scrollIntoView({ block: "nearest" });
      refresh();
    }
    return h("td.numeric", quietButton("Delete", remove, `Delete ${label}`));
  }

  function nameRow({ name, model_id, history }) {
    const model = byId.get(model_id);
    return h(
      "tr",
      h("th", { scope: "row" }, link(name, { name })),
      h("td.optional", modelTitle(model)),
      scoreCell(model),
      timeCell(history[0].at),
    );
  }

  function modelRow(model) {
    const isNamed = model.names.length > 0;
    const consequence = () =>
      isNamed
        ? `Applications that call ${model.names.join(" or ")} will get no more predictions.`
        : "No name can be rolled back to it afterwards.";
    return h(
      "tr",
      modelCell(model, link(modelTitle(model), modelPlace(model)), sourceOf(model), ...tagsOf(model)),
      h("td.numeric.optional", model.n_rows === null ? "–" : count(model.n_rows)),
      scoreCell(model),
      timeCell(model.created_at),
      // Forced only after the warning, so a model that has gained a name since is refused.
      deleteCell(modelTitle(model), consequence, { path: pathOf("models", model.id), query: [["force", isNamed]] }),
    );
  }

  function datasetRow(dataset) {
    function consequence() {
      const n = models.filter((model) => model.dataset_id === dataset.id).length;
      return n
        ? `It trained ${counted(n, "model")}, which will go on predicting, but without reports or effects.`
        : "It trained no model.";
    }
    return h(
      "tr",
      h(
        "th.subject",
        { scope: "row" },
        link(datasetName(dataset), { dataset: dataset.id }),
        h("small", counted(dataset.n_columns, "column")),
      ),
      h("td.numeric", count(dataset.n_rows)),
      h("td.numeric", fileSize(dataset.bytes)),
      timeCell(dataset.created_at),
      deleteCell(datasetName(dataset), consequence, { path: pathOf("datasets", dataset.id) }),
    );
  }

  return [
    {
      title: "Names",
      items: names.filter((name) => byId.has(name.model_id)),
      wordsOf: (name) => [name.name, ...modelWords({ ...byId.get(name.model_id), names: [] })],
      headings: () => [
        h("th", "Name"),
        h("th.optional", "Held by"),
        h("th.numeric", "Score"),
        h("th.optional", "Since"),
      ],
      row: nameRow,
    },
    {
      title: "Models",
      items: models,
      wordsOf: modelWords,
      headings: () => [
        h("th", "Model"),
        h("th.numeric.optional", "Rows"),
        h("th.numeric", "Score"),
        h("th.optional", "Fitted"),
        h("td"),
      ],
      row: modelRow,
    },
    {
      title: "Datasets",
      items: datasets,
      wordsOf: (dataset) => [dataset.id, dataset.names],
      headings: () => [
        h("th", "Dataset"),
        h("th.numeric", "Rows"),
        h("th.numeric", "Size"),
        h("th.optional", "Stored"),
        h("td"),
      ],
      row: datasetRow,
    },
  ];
}
