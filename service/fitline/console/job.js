// A fit while it runs: its progress, its curves, and the button that cancels it.

import { ask, follow, pathOf, Refusal } from "./api.js";
import { trainingCurves } from "./charts.js";
import { button, failure, outcome } from "./controls.js";
import { fill, h } from "./dom.js";
import { count, number, share } from "./format.js";

const REDRAW_MILLISECONDS = 200;
const MOST_EPOCHS_DRAWN = 2000;

/**
 * `start(spec)` fits, and `watch(id)` follows a fit from before. `guard(button)` names the one that starts fits.
 * `onJob` hears the id of the job under way, then null; `onModel` hears that of its model.
 */
export function jobRunner({ onJob, onModel }) {
  const element = outcome();
  const cancel = Object.assign(button("Cancel"), { hidden: true });
  let starter;

  function run(getJob) {
    // It stays focusable, which a disabled button would not.
    if (starter.ariaDisabled) return;
    starter.ariaDisabled = "true";
    element.run("Starting…", async (isCurrent) => {
      try {
        return await untilEnded(await getJob(), isCurrent);
      } finally {
        if (document.activeElement === cancel) starter.focus();
        starter.ariaDisabled = null;
        cancel.hidden = true;
      }
    });
  }

  async function untilEnded(job, isCurrent) {
    if (!isCurrent()) return null;
    onJob(job.id);
    const view = progressView(job.spec);
    fill(element, view.element);
    cancel.hidden = false;
    // A fit that ended just before is refused with a 409, and the stream tells how it ended.
    cancel.onclick = () =>
      ask({ method: "POST", path: pathOf("jobs", job.id, "cancel") }).catch(
        (refusal) => refusal.status === 409 || element.append(failure(refusal.message)),
      );
    view.show(job);
    for await (job of follow(job)) {
      if (!isCurrent()) return null;
      view.show(job);
    }
    onJob(null);
    if (job.error) throw new Refusal(job.error);
    if (job.status === "cancelled")
      return h("p.muted", { role: "status" }, "The fit was cancelled, and no model was kept.");
    await onModel(job.model_id);
    return null;
  }

  return {
    element,
    cancel,
    guard: (button) => (starter = button),
    start: (spec) => run(() => ask({ path: "fit", json: spec })),
    watch: (id) => run(() => ask({ path: pathOf("jobs", id) })),
  };
}

function progressView(spec) {
  const history = { epoch: [], train_loss: [], validation_loss: [], validation_r2: [] };
  const bar = h("progress", { max: 1, ariaLabel: "Progress of the fit" });
  const words = h("p.muted.tabular");
  const element = h("div.stack", h("div.stack.tight", bar, words));
  let curves;
  let drawnAt = 0;

  function record(progress) {
    // Each fold descends anew, from epoch 0.
    const isNewRun = progress.epoch < history.epoch.at(-1);
    const isLong = history.epoch.length >= MOST_EPOCHS_DRAWN;
    for (const [name, values] of Object.entries(history)) {
      history[name] = isNewRun ? [] : isLong ? values.filter((_, at) => at % 2 === 0) : values;
      history[name].push(progress[name]);
    }
    if (!curves) element.append((curves = trainingCurves(spec, history)));
    if (performance.now() - drawnAt < REDRAW_MILLISECONDS) return;
    drawnAt = performance.now();
    curves.redraw();
  }

  function show({ status, progress }) {
    if (progress.fraction) bar.value = progress.fraction;
    words.textContent = [
      progress.message ?? (status === "queued" ? "Waiting for its turn" : "Fitting"),
      progress.epoch !== null && `epoch ${count(progress.epoch)}`,
      progress.train_loss !== null && `loss ${number(progress.train_loss)}`,
      progress.validation_r2 !== null && `held-out R² ${share(progress.validation_r2)}`,
    ]
      .filter(Boolean)
      .join(" · ");
    if (status === "running" && progress.epoch !== null && progress.epoch !== history.epoch.at(-1)) record(progress);
  }

  return { element, show };
}
