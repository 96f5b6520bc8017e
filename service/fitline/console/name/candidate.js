// Comparing a name's holder with a `candidate` on the rows of the dataset `on`, both from the address, and promoting it.

import { address, amend } from "../address.js";
import { ask, pathOf } from "../api.js";
import { h } from "../dom.js";
import { familyOf } from "../families.js";
import { moment, number } from "../format.js";
import { featureList, method, scoreRows } from "../results.js";
import { button, card, field, select } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { derived } from "../ui/derived.js";
import { datasetChoice, modelTitle } from "../ui/labels.js";
import { warnings } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { moveName } from "./holder.js";

const columnOf = ({ target }) => target.replace(/^(?:log|log1p|sqrt)\((.*)\)$/, "$1").replaceAll("`", "");
const isComparable = (a, b) => a.family === b.family && a.quantile === b.quantile && columnOf(a) === columnOf(b);

export function candidateCard(name, holder, models, datasets) {
  const candidates = models.filter(({ id, spec }) => id !== holder.id && isComparable(spec, holder.spec));
  if (!candidates.length) {
    return card(
      "candidate",
      "A candidate",
      h("p.muted", `Fit another model of ${holder.target_column} to compare it with this one.`),
    );
  }
  function menu(part, label, choices) {
    const control = select([["", "Choose…"], ...choices], address()[part]);
    control.onchange = () => amend({ [part]: control.value });
    return field(label, control);
  }
  // A narrow menu shows only the start, where the holder's own target would make them all look alike.
  const title = (model) => (model.spec.target === holder.spec.target ? featureList(model.spec, 4) : modelTitle(model));
  const choice = (model) => [
    model.id,
    [...model.names, title(model), method(model), moment(model.created_at)].join(" · "),
  ];
  function load({ candidate: id, on }) {
    const candidate = candidates.find((model) => model.id === id);
    return candidate && on && comparison(name, holder, candidate, on);
  }
  return card(
    "candidate",
    "A candidate",
    h("p.muted", "Score another model and the holder on the same rows, best on rows that neither was trained on."),
    h(
      "div.fields.main",
      menu("candidate", "Candidate", candidates.map(choice)),
      menu("on", "On the rows of", datasets.map(datasetChoice)),
    ),
    derived(({ candidate, on }) => [candidate, on], load),
  );
}

async function comparison(name, holder, candidate, dataset) {
  const call = { path: "models/compare", json: { models: [holder.id, candidate.id], dataset } };
  const {
    models: [held, tried],
    warnings: notes,
  } = await ask(call);
  const isBetter = tried.difference < 0;
  const result = outcome();
  // The service compares again as it moves the name, in case another model has taken it meanwhile.
  const move = {
    method: "PUT",
    path: pathOf("models", candidate.id, "names", name),
    query: isBetter ? [["if_better_on", dataset]] : [],
  };
  const promote = button(isBetter ? "Promote the candidate" : "Promote it all the same", () =>
    moveName(move, result, "Promote anyway"),
  );
  promote.classList.toggle("primary", isBetter);
  const withoutIds = (text) => text.replaceAll(holder.id, "“Holder”").replaceAll(candidate.id, "“Candidate”");
  return [
    verdict(held, tried, familyOf(holder.spec).loss.toLowerCase()),
    warnings(notes.map((note) => ({ message: withoutIds(note.cause ?? note.message) }))),
    scoreRows(holder.spec, [
      ["Candidate", tried],
      ["Holder", held],
    ]),
    h("div.row", promote),
    result,
    curlBox(() => call),
  ];
}

function verdict(held, { difference, std_error }, loss) {
  if (!difference) return h("div.answer", { role: "status" }, h("span.headline", "Neither does better on these rows."));
  const isClear = std_error !== null && Math.abs(difference) > 2 * std_error;
  const [better, lower] = difference < 0 ? ["better", "lower"] : ["worse", "higher"];
  const size = held.loss > 0 ? `${number((100 * Math.abs(difference)) / held.loss, 2)}% ` : "";
  return h(
    "div.answer",
    { role: "status" },
    h(
      "span.headline",
      isClear ? `The candidate is clearly ${better}.` : `The candidate is ${better}, but that may be chance.`,
    ),
    h("span.muted", `Its ${loss} is ${size}${lower} than the holder’s.`),
  );
}
