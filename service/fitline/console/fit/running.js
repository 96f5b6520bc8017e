// The fits that are under way, on every screen, so that none runs on unseen.

import { address } from "../address.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { button, card, link } from "../ui/controls.js";
import { derived, refresh } from "../ui/derived.js";
import { modelTitle } from "../ui/labels.js";
import { outcome } from "../ui/outcome.js";
import { cancel, pause, unfinishedJobs } from "./jobs.js";
import { progressBar } from "./progress.js";

const POLL_MILLISECONDS = 1000;

export const runningJobs = () =>
  derived(({ dataset, job, stored, name }) => [dataset, job, stored, name], load, { live: true });

/** The job in the address is shown with its question. A service that is away is reported by the screen below. */
const otherJobs = () =>
  unfinishedJobs().then(
    (jobs) => jobs.filter(({ id }) => id !== address().job),
    () => null,
  );

async function load(_, signal) {
  const jobs = await otherJobs();
  if (!jobs?.length) return null;
  const bars = new Map(jobs.map(({ id }) => [id, progressBar()]));
  keepUp(jobs, bars, signal);
  return card(
    "running",
    "Running now",
    h(
      "div.jobs",
      jobs.map((job) => row(job, bars.get(job.id))),
    ),
  );
}

/** By polling, since a browser opens only six connections to one service. */
async function keepUp(jobs, bars, signal) {
  while (jobs.length === bars.size && jobs.every(({ id }) => bars.has(id))) {
    for (const job of jobs) bars.get(job.id).show(job);
    await pause(POLL_MILLISECONDS);
    if (signal.aborted) return;
    jobs = (await otherJobs()) ?? jobs.map((job) => ({ ...job, isOutOfReach: true }));
  }
  refresh();
}

function row(job, bar) {
  const result = outcome();
  const title = link(modelTitle(job), { dataset: job.spec.dataset, job: job.id });
  const stop = button("Cancel", () => result.run("", () => cancel(job).then(refresh)));
  return h(
    "div.job",
    h("div.subject", title, h("small", `Since ${moment(job.created_at)}`)),
    bar.element,
    stop,
    result,
  );
}
