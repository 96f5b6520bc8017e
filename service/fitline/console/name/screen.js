// The screen for a name: its holder, its drift, a candidate to replace it, and its history.

import { get, list, page } from "../api.js";
import { h } from "../dom.js";
import { derived } from "../ui/derived.js";
import { candidateCard } from "./candidate.js";
import { driftCard } from "./drift.js";
import { historyCard, holderCard } from "./holder.js";

export function nameScreen({ name }) {
  async function load() {
    const [held, recent, holders, datasets] = await Promise.all([
      get("names", name),
      page("models"),
      list("models", [["name", name]]),
      page("datasets"),
    ]);
    const [model, metrics] = await Promise.all([get("models", held.model_id), get("models", held.model_id, "metrics")]);
    const holder = { ...model, metrics };
    const models = new Map([...recent.items, ...holders].map((each) => [each.id, each]));
    return [
      holderCard(held, holder),
      driftCard(holder, datasets.items),
      candidateCard(name, holder, [...models.values()], datasets.items),
      historyCard(held, models),
    ];
  }
  return [h("div.title", h("h1", name)), derived(() => "", load, { live: true })];
}
