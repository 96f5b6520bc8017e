// The ways to look at a model, one at a time. The address holds the `tab`, and the `group` of a grouped model.

import { amend } from "../address.js";
import { ask, get, page, pathOf } from "../api.js";
import { trainingCurves } from "../charts.js";
import { h } from "../dom.js";
import { familyOf } from "../families.js";
import { coefficientTable } from "../results.js";
import { field, select } from "../ui/controls.js";
import { derived } from "../ui/derived.js";
import { effectsTab } from "./effects.js";
import { groupsTab, levelsTab } from "./panels.js";
import { testsTab } from "./tests.js";

const hasErrors = (model) => model.coefficients.some((row) => row.std_error !== null);
const hasFeatures = (model) => model.spec.features.length > 0;

// `show(model, query)` gives a tab's contents. The query picks the group, for those that are `byGroup`.
const TABS = [
  {
    id: "effects",
    label: "Effects",
    byGroup: true,
    suits: (model, dataset) => dataset && hasFeatures(model),
    show: effectsTab,
  },
  {
    id: "tests",
    label: "What matters",
    byGroup: true,
    suits: (model) => hasErrors(model) && hasFeatures(model),
    show: testsTab,
  },
  { id: "coefficients", label: "Coefficients", byGroup: true, suits: () => true, show: coefficientsTab },
  { id: "groups", label: "Groups", suits: (model) => model.spec.group_by, show: groupsTab },
  { id: "levels", label: "Absorbed levels", suits: (model) => model.spec.absorb.length, show: levelsTab },
  { id: "training", label: "Training", suits: (model) => model.training?.epochs, show: trainingTab },
];

export async function modelTabs(model, dataset) {
  const tabs = TABS.filter(({ suits }) => suits(model, dataset));
  const groups = model.spec.group_by
    ? (await page(pathOf("models", model.id, "groups"))).items.map(({ group }) => group)
    : [];
  const buttons = tabs.map(({ id, label }) =>
    h("button", { type: "button", onclick: () => amend({ tab: id }) }, label),
  );
  const picker = select(groups.map((group) => [group, group]));
  picker.onchange = () => amend({ group: picker.value });
  const groupField = groups.length > 0 && field(`The fit for ${model.spec.group_by}`, picker);

  function load({ tab: wanted, group = groups[0] }) {
    const tab = tabs.find(({ id }) => id === wanted) ?? tabs[0];
    buttons.forEach((each, at) => (each.ariaPressed = String(tabs[at] === tab)));
    if (!groupField) return tab.show(model, []);
    groupField.hidden = !tab.byGroup;
    picker.value = group;
    return tab.show(model, [["group", group]]);
  }

  return [
    h("div.tabs", { role: "group", ariaLabel: "Views of the model" }, buttons),
    groupField && h("div.fields", groupField),
    derived(({ tab, group }) => [tab, group], load),
  ];
}

async function coefficientsTab(model, query) {
  const { coefficients } = query.length
    ? (await ask({ path: pathOf("models", model.id, "groups"), query })).items[0]
    : model;
  const meaning = `What one more of a term adds to the ${familyOf(model.spec).scale}, with the others held still.`;
  return [
    h("p.muted", `${meaning} Dates count in days, and a level is set against the one not listed.`),
    coefficientTable(coefficients),
  ];
}

async function trainingTab(model) {
  return trainingCurves(model.spec, await get("models", model.id, "history"), model.metrics.train);
}
