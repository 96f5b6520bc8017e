// The groups of a grouped model, and the levels of an absorbed one.

import { amend } from "../address.js";
import { page, pathOf } from "../api.js";
import { h, table } from "../dom.js";
import { count, number } from "../format.js";
import { quietButton } from "../ui/controls.js";
import { scoreCell } from "../ui/labels.js";

const cutShort = ({ items, next }) =>
  next && h("p.muted", `These are the first ${count(items.length)}. The API lists them all.`);

export async function groupsTab({ id, spec }) {
  const groups = await page(pathOf("models", id, "groups"));
  const rows = groups.items.map(({ group, n_rows, pooled, metrics }) =>
    h(
      "tr",
      h(
        "th.subject",
        { scope: "row" },
        String(group),
        pooled && h("small", "Too few rows, so it takes the fit of all rows"),
      ),
      h("td.numeric", count(n_rows)),
      scoreCell({ spec, metrics }),
      h(
        "td.numeric",
        quietButton("Show", () => amend({ tab: null, group }), `Show ${group}`),
      ),
    ),
  );
  return [
    table("Groups", [h("th.wraps", spec.group_by), h("th.numeric", "Rows"), h("th.numeric", "Score"), h("td")], rows),
    cutShort(groups),
  ];
}

export async function levelsTab({ id, spec }) {
  async function levelTable(column) {
    const levels = await page(pathOf("models", id, "levels"), [["column", column]]);
    const rows = levels.items.map(({ level, effect, n_rows }) =>
      h(
        "tr",
        h("th", { scope: "row" }, String(level)),
        h("td.numeric", number(effect)),
        h("td.numeric", count(n_rows)),
      ),
    );
    return [
      table(`Levels of ${column}`, [h("th.wraps", column), h("th.numeric", "Adds"), h("th.numeric", "Rows")], rows),
      cutShort(levels),
    ];
  }
  return [
    h("p.muted", "What each level adds to a prediction. The first column’s levels hold the constant."),
    await Promise.all(spec.absorb.map(levelTable)),
  ];
}
