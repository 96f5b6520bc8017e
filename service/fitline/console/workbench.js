// The screen on which a table becomes a model: data, question, model, use.

import { amend } from "./address.js";
import { ask, find, get, pathOf } from "./api.js";
import { dataStep } from "./data/step.js";
import { h } from "./dom.js";
import { ownUnfinishedJobs } from "./fit/jobs.js";
import { questionStep } from "./fit/step.js";
import { siblings } from "./model/siblings.js";
import { modelStep } from "./model/step.js";
import { useStep } from "./model/use.js";
import { derived } from "./ui/derived.js";

const SAMPLE_ROWS = 500;
const SAMPLE_CELLS = 20_000;

export const workbench = () => derived(({ dataset, model, job }) => dataset ?? model ?? job ?? "", load);

async function load(place, signal) {
  if (!place.dataset && !place.model && !place.job) return h("div.stack.first", welcome(), dataStep(null));
  const id = place.dataset ?? (await datasetBehind(place));
  const dataset = id && (await find("datasets", id));
  if (!dataset) {
    const why = id
      ? "This dataset has been deleted. Its models go on predicting."
      : "This model was imported, so it has no dataset here.";
    return [dataStep(null, h("p.muted", why)), modelSteps(null)];
  }
  const [sample, jobs] = await Promise.all([firstRows(dataset), place.model || place.job ? [] : ownUnfinishedJobs()]);
  if (signal.aborted) return null;
  // A name may move, and the tab goes back to its own fit. Other people's stay under “Running now”.
  amend({ dataset: dataset.id, job: place.job ?? jobs.find(({ spec }) => spec.dataset === dataset.id)?.id });
  Object.assign(dataset, { sample });
  return [dataStep(dataset), questionStep(dataset), modelSteps(dataset), siblings(dataset)];
}

const welcome = () =>
  h(
    "div.intro",
    h("h1", "What drives the numbers in your table?"),
    h(
      "p",
      "Bring a spreadsheet and pick a column to predict. You get a linear model, how far to trust it, and an API that serves it.",
    ),
  );

const datasetBehind = async ({ model, job }) =>
  model ? (await get("models", model)).dataset_id : (await get("jobs", job)).spec.dataset;

async function firstRows({ id, columns }) {
  const limit = Math.min(Math.ceil(SAMPLE_CELLS / columns.length), SAMPLE_ROWS);
  return (await ask({ path: pathOf("datasets", id, "rows"), query: [["limit", limit]] })).rows;
}

const modelSteps = (dataset) =>
  derived(
    (place) => place.model ?? "",
    async (place) => {
      if (!place.model) return null;
      const model = await get("models", place.model);
      const own = dataset?.id === model.dataset_id ? dataset : null;
      return [await modelStep(model, own), useStep(model, own)];
    },
  );
