// Finding, following and cancelling fits.

import { ask, list, pathOf, send } from "../api.js";

export const isUnfinished = ({ status }) => status === "queued" || status === "running";
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export async function unfinishedJobs() {
  // In the order that a job goes through them, so that none is missed on its way.
  const queued = await list("jobs", [["status", "queued"]]);
  const running = await list("jobs", [["status", "running"]]);
  return [...running, ...queued.filter(({ id }) => !running.some((job) => job.id === id))];
}

// A job does not say who started it, so the tab remembers the request of each of its own.
const ownRequest = ({ id }) => sessionStorage.getItem(`fitline job ${id}`);

export const ownUnfinishedJobs = async () => (await unfinishedJobs()).filter(ownRequest);

/** A new job, or the one that this tab has under way for the very same request. */
export async function jobFor(spec) {
  const request = JSON.stringify(spec);
  const underWay = (await ownUnfinishedJobs()).find((job) => ownRequest(job) === request);
  const job = underWay ?? (await ask({ path: "fit", json: spec }));
  sessionStorage.setItem(`fitline job ${job.id}`, request);
  return job;
}

/** A fit that ended just before is refused with a 409, and whoever follows it learns how it ended. */
export const cancel = ({ id }) =>
  ask({ method: "POST", path: pathOf("jobs", id, "cancel") }).then(
    () => null,
    (refusal) => (refusal.status === 409 ? null : Promise.reject(refusal)),
  );

/** A job after each change, until it has ended. It outlasts a service that is away, and marks the job `isOutOfReach`. */
export async function* follow(job, signal) {
  yield job;
  while (isUnfinished(job) && !signal.aborted) {
    try {
      for await (job of events(job, signal)) yield job;
    } catch (error) {
      if (signal.aborted) return;
      if (error.status < 500 && error.status !== 429) throw error;
      yield { ...job, isOutOfReach: true };
    }
    if (isUnfinished(job)) await pause(1000);
  }
}

/** EventSource cannot send a key, so the stream is read here. */
async function* events({ id }, signal) {
  const response = await send({ path: pathOf("jobs", id, "events"), accept: "text/event-stream", signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
