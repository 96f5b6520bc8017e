// Joins the steps. The address holds the dataset, job and model on show, so a reload or a link brings them back.

import { ask, key, list, pathOf } from "./api.js";
import { comparison } from "./compare.js";
import { clearSections, failure, field, form, goTo, outcome, section, submit } from "./controls.js";
import { dataStep } from "./data.js";
import { h } from "./dom.js";
import { modelStep } from "./model.js";
import { questionStep } from "./question.js";
import { useStep } from "./use.js";

const status = outcome();
const shown = { dataset: null, jobId: null, modelId: null };
let watchJob;

function remember(changes) {
  Object.assign(shown, changes);
  const places = Object.entries({ dataset: shown.dataset?.id, job: shown.jobId, model: shown.modelId }).filter(
    ([, id]) => id,
  );
  history.replaceState(null, "", places.length ? `#${new URLSearchParams(places)}` : location.pathname);
}

function showDataset(dataset) {
  remember({ dataset, jobId: null, modelId: null });
  clearSections("question", "model", "use", "compare");
  if (!dataset) return;
  document.getElementById("welcome").hidden = true;
  watchJob = questionStep(dataset, { onJob: (jobId) => remember({ jobId }), onModel: showModel });
  status.run("", compare);
}

async function showModel(id) {
  const { dataset } = shown;
  shown.modelId = id;
  const parts = [[], ["metrics"], ["history"]].map((part) => ask({ path: pathOf("models", id, ...part) }));
  const [model, metrics, losses] = await Promise.all(parts);
  if (shown.dataset !== dataset || shown.modelId !== id || model.dataset_id !== dataset.id) return;
  remember();
  modelStep(model, metrics, losses);
  useStep(model, dataset, compare);
  await compare();
  // After the progress above it has gone, or the page would move again.
  requestAnimationFrame(() => shown.modelId === id && goTo("model"));
}

async function compare() {
  const { dataset } = shown;
  const models = await list("models", [["dataset", dataset.id]]);
  if (shown.dataset === dataset) comparison(models, shown.modelId, (id) => status.run("", () => showModel(id)));
}

function askForKey(refusal) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const unlock = () => {
    key.set(input.value.trim());
    clearSections("key");
    if (!shown.dataset) start();
  };
  section(
    "key",
    "This service needs a key",
    h("p.muted", "It is the FITLINE_API_KEY that the service was started with. This tab keeps it until you close it."),
    form(unlock, h("div.row.bottom", field("API key", input), submit("Continue"))),
    key.get() && failure(refusal.message),
  );
  input.focus();
}

function start() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  status.run("", async () => {
    // The form for the key says all there is to say about these two.
    const stored = await list("datasets").catch((refusal) =>
      [401, 403].includes(refusal.status) ? null : Promise.reject(refusal),
    );
    if (!stored) return;
    showDataset(null);
    const open = dataStep(stored, showDataset);
    if (wanted.has("dataset")) await open(wanted.get("dataset"));
    if (!shown.dataset) return;
    if (wanted.has("job")) watchJob(wanted.get("job"));
    else if (wanted.has("model")) status.run("", () => showModel(wanted.get("model")));
  });
}

document.getElementById("welcome").after(status);
status.id = "status";
key.onRefused = askForKey;
addEventListener("hashchange", start);
start();
