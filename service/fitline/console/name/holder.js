// The model that holds a name, those that held it before, and going back to one.

import { ask, pathOf, urlOf } from "../api.js";
import { h, table } from "../dom.js";
import { moment } from "../format.js";
import { headline, howFitted, scoreTable } from "../results.js";
import { button, card, link } from "../ui/controls.js";
import { refresh, reveal } from "../ui/derived.js";
import { confirmed } from "../ui/dialog.js";
import { modelCell, modelPlace, modelTitle, scoreCell } from "../ui/labels.js";
import { forcing } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";

export const endpoint = (name) => h("code", `${new URL(urlOf({ path: "models" })).pathname}/${name}/predict`);

/** Makes a call that moves a name, and shows who then holds it. */
export function moveName(call, place, anyway) {
  async function work() {
    await ask(call);
    reveal("holder");
    refresh();
  }
  place.run(
    "Moving the name…",
    work,
    forcing(anyway, () => moveName({ ...call, query: [...call.query, ["force", "true"]] }, place, anyway)),
  );
}

export function holderCard({ name, history }, holder) {
  const result = outcome();
  async function rollBack() {
    const consequence = "Its latest move is undone, and applications get the earlier model’s predictions at once.";
    const call = { method: "POST", path: pathOf("names", name, "rollback"), query: [] };
    if (await confirmed(`Roll back ${name}?`, consequence, "Roll back")) moveName(call, result, "Roll back anyway");
  }
  const title = h("div.spacer", h("p.headline", headline(holder.spec)), h("p.muted", howFitted(holder, false)));
  const open = Object.assign(link("Open the model", modelPlace(holder)), { className: "button" });
  return card(
    "holder",
    "Held by",
    h("div.row.top", title, open, history.length > 1 && button("Roll back…", rollBack)),
    h("p.muted", "It answers at ", endpoint(name)),
    result,
    holder.metrics.train && scoreTable(holder.spec, holder.metrics),
  );
}

/** `models` holds those that still exist, by id. */
export function historyCard({ history }, models) {
  const rows = history.map(({ model_id, at, by, rollback }) => {
    const model = models.get(model_id);
    const what = !model_id ? "Removed" : rollback ? "Rolled back" : "Promoted";
    return h(
      "tr",
      h("td.move", what, by && ` by ${by}`, h("small", at && moment(at))),
      model
        ? modelCell({ ...model, names: [] }, link(modelTitle(model), modelPlace(model)))
        : h("td.muted", model_id && "A model that has been deleted"),
      model ? scoreCell(model) : h("td"),
    );
  });
  return card("history", "History", table("History", [h("th", "Move"), h("th", "To"), h("th.numeric", "Score")], rows));
}
