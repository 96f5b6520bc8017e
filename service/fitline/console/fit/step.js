// Step 2: say what to predict, and from what. The form shows the request of the job or the model in the address.

import { address, amend, go } from "../address.js";
import { get, Refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { button, step, submit } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { derived, refresh, reveal } from "../ui/derived.js";
import { failure } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { fitForm } from "./form.js";
import { cancel, follow, isUnfinished, jobFor } from "./jobs.js";
import { progressView } from "./progress.js";
import { possibleTargets, proposedSpec } from "./proposals.js";

const PENALISED = { label: "Fit with a penalty", change: { penalty: { alpha: "cv" }, covariance: undefined } };

// By the code of a refusal or a warning: a change to the request that answers it.
const waysOut = (spec, { columns }) => ({
  separation: PENALISED,
  too_few_rows: !spec.penalty && !spec.covariance?.lags && PENALISED,
  missing_values: spec.missing !== "impute" && { label: "Fill the gaps in", change: { missing: "impute" } },
  not_converged: spec.solver?.method === "gd" && { label: "Fit it exactly", change: { solver: undefined } },
  binary_target: { label: "Fit it as yes or no", change: { family: "binomial" } },
  overdispersion: { label: "Fit with robust errors", change: { covariance: { type: "HC1" } } },
  autocorrelated_residuals: latestRows(columns.filter(({ type, problem }) => type === "date" && !problem)),
});

/** Among several dates, the choice is the user's. */
const latestRows = (dates) =>
  dates.length === 1 && {
    label: "Check it on the latest rows",
    change: { validation: { last: 0.2, by: dates[0].name } },
  };

async function start(spec) {
  const job = await jobFor(spec);
  const { dataset, model } = address();
  if (dataset === spec.dataset) go({ dataset, model, job: job.id });
  else refresh();
}

/** An offer for messages about a fit of `spec` to `dataset`, whose buttons show their outcome in `place`. */
export const refitting = (spec, dataset, place) => (remedy, code) => {
  const way = !remedy && waysOut(spec, dataset)[code];
  return way && { label: way.label, act: () => place.run("Starting…", () => start({ ...spec, ...way.change })) };
};

export function questionStep(dataset) {
  if (!possibleTargets(dataset).length) {
    const message =
      "There is nothing to predict: no column was read as numbers, or as yes and no. Try reading the file differently.";
    return step("question", "Question", failure({ message }));
  }
  const fit = submit("Fit the model");
  const stop = Object.assign(button("Cancel"), { hidden: true });
  const result = outcome();
  const form = fitForm(dataset, { onChange: () => curl.refresh(), onSubmit }, h("div.row", fit, stop));
  let curl = { refresh() {} };
  // The model of the job that the form showed last. Edits made during that fit outlast its end.
  let ownModel;
  // Where the job in the address shows its progress, and how it ended.
  let view;

  function setRunning(job) {
    if (!job && document.activeElement === stop) fit.focus();
    // It stays focusable, which a disabled button would not.
    fit.ariaDisabled = job ? "true" : null;
    stop.hidden = !job;
    stop.onclick = () => result.run("", () => cancel(job));
  }

  function onSubmit(spec) {
    if (fit.ariaDisabled) return;
    fit.ariaDisabled = "true";
    view?.clear();
    const work = () => start(spec).catch((refusal) => (setRunning(null), Promise.reject(refusal)));
    result.run("Starting…", work, refitting(spec, dataset, result));
  }

  async function load(place, signal) {
    setRunning(null);
    // A refusal must not stand under a request that it is not for.
    result.clear();
    const isShown = place.model && place.model === ownModel;
    ownModel = null;
    if (!place.job) {
      if (isShown) return null;
      // A model that cannot be loaded is reported where it would be shown.
      const model = place.model && (await get("models", place.model).catch(() => null));
      if (!signal.aborted) form.show(model?.dataset_id === dataset.id ? requestOf(model) : proposedSpec(dataset));
      return null;
    }
    fit.ariaDisabled = "true";
    const job = await get("jobs", place.job).finally(() => signal.aborted || setRunning(null));
    if (signal.aborted) return null;
    form.show(job.spec);
    setRunning(isUnfinished(job) && job);
    view = outcome();
    const offer = refitting(job.spec, dataset, result);
    view.run(
      "",
      () => watch(job, view, signal, (id) => (ownModel = id)).finally(() => signal.aborted || setRunning(null)),
      offer,
    );
    return view;
  }

  form.show(proposedSpec(dataset));
  curl = curlBox(() => ({ path: "fit", query: [["wait", 60]], json: form.read() }));
  return step(
    "question",
    "Question",
    form.element,
    result,
    derived(({ job, model }) => job ?? model ?? "", load),
    curl,
  );
}

/** A model's spec says "drop" for the default too, which differs only in refusing to drop most of the rows. */
const requestOf = ({ spec, rows_dropped, n_rows }) =>
  spec.missing === "drop" && rows_dropped <= n_rows ? { ...spec, missing: null } : spec;

/** Shows a job's progress in `place`. Once it has a model, the address moves on to that. */
async function watch(job, place, signal, onModel) {
  const view = progressView(job.spec);
  fill(place, view.element);
  for await (job of follow(job, signal)) view.show(job);
  if (signal.aborted) return null;
  if (job.error) throw new Refusal(job.error);
  if (job.status === "cancelled")
    return h("p.muted", { role: "status" }, "The fit was cancelled, and no model was kept.");
  onModel(job.model_id);
  reveal("model");
  amend({ job: null, model: job.model_id, tab: null, group: null });
  return null;
}
