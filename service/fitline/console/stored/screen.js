// The overview of what is stored. The address holds the search, as `find`.

import { amend } from "../address.js";
import { list } from "../api.js";
import { h, table } from "../dom.js";
import { count } from "../format.js";
import { card, link } from "../ui/controls.js";
import { derived } from "../ui/derived.js";
import { outcome } from "../ui/outcome.js";
import { listings } from "./listings.js";

const MOST_ROWS = 200;

export function overview() {
  const search = h("input", { type: "search", placeholder: "Search", ariaLabel: "Search" });
  search.oninput = () => amend({ find: search.value });
  const result = outcome();

  async function load() {
    const [names, models, datasets] = await Promise.all(["names", "models", "datasets"].map((path) => list(path)));
    if (!models.length && !datasets.length)
      return card("empty", "Nothing is stored yet", h("p", link("Bring a table", {}), " to fit a first model."));
    const all = listings({ names, models, datasets }, result);
    return derived(
      ({ find = "" }) => find,
      ({ find = "" }) => {
        if (search.value !== find) search.value = find;
        return all.map((listing) => section(listing, find));
      },
    );
  }

  return [h("div.row.title", h("h1.spacer", "Stored"), search), result, derived(() => "", load, { live: true })];
}

function section({ title, items, wordsOf, headings, row }, search) {
  const wanted = search.toLowerCase().split(/\s+/);
  const found = items.filter((item) => {
    const text = wordsOf(item).flat().join(" ").toLowerCase();
    return wanted.every((word) => text.includes(word));
  });
  const tally =
    found.length === items.length ? count(items.length) : `${count(found.length)} of ${count(items.length)}`;
  return card(
    title.toLowerCase(),
    [title, " ", h("span.muted", tally)],
    found.length
      ? table(title, headings(), found.slice(0, MOST_ROWS).map(row))
      : h("p.muted", items.length ? "None matches." : "None yet."),
    found.length > MOST_ROWS && h("p.muted", `These are the first ${MOST_ROWS}. Search to find the others.`),
  );
}
