// How far a fit has come: a bar, a line of words, and its curves so far.

import { trainingCurves } from "../charts.js";
import { h } from "../dom.js";
import { count, number, share } from "../format.js";

const REDRAW_MILLISECONDS = 300;

/** `show(job)` brings it up to date. */
export function progressBar() {
  const bar = h("progress", { max: 1, value: 0, ariaLabel: "Progress of the fit" });
  const words = h("p.muted.tabular");
  function show(job) {
    bar.value = job.progress.fraction;
    words.textContent = job.isOutOfReach
      ? "The service is not answering. The fit goes on once it is back."
      : inWords(job);
  }
  return { element: h("div.stack.tight", bar, words), show };
}

const inWords = ({ status, progress }) =>
  [
    status === "queued" ? "Waiting for its turn" : (progress.message ?? "Fitting"),
    progress.epoch !== null && `epoch ${count(progress.epoch)}`,
    progress.train_loss !== null && `loss ${number(progress.train_loss)}`,
    progress.validation_r2 !== null && `held-out R² ${share(progress.validation_r2)}`,
  ]
    .filter(Boolean)
    .join(" · ");

export function progressView(spec) {
  const bar = progressBar();
  const element = h("div.stack", bar.element);
  const history = {};
  let curves;
  // Not at once, so that a quick fit does not load the plotting library for a flicker.
  let drawnAt = performance.now();

  function show(job) {
    bar.show(job);
    if (!job.progress.history || performance.now() - drawnAt < REDRAW_MILLISECONDS) return;
    drawnAt = performance.now();
    Object.assign(history, job.progress.history);
    if (curves) curves.redraw();
    else element.append((curves = trainingCurves(spec, history)));
  }

  return { element, show };
}
