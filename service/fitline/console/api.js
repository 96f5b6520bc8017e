// The service's public API. A call is `{path, method, query, json, file, accept}`: `send` makes it, and curl.js spells it.

/** A problem document, or a service that did not answer. Each of `remedies` is a `{parameter, value}` to try. */
export class Refusal extends Error {
  constructor({ detail, status, remedies = [] }) {
    super(detail);
    this.status = status;
    this.remedies = remedies;
  }
}

/** The API key lasts as long as the tab, and never appears in an address. */
export const key = {
  get: () => sessionStorage.getItem("fitline key"),
  set: (value) => sessionStorage.setItem("fitline key", value),
  onRefused: () => {},
};

export const pathOf = (...steps) => steps.map(encodeURIComponent).join("/");
export const methodOf = ({ method, json, file }) => method ?? (json || file ? "POST" : "GET");

/** Relative to the page, so that a proxy can serve everything under a prefix. `query` holds [name, value] pairs. */
export function urlOf({ path, query = [] }) {
  return Object.assign(new URL(path, location.href), { search: new URLSearchParams(query) }).href;
}

export async function send(call) {
  const headers = { Accept: call.accept ?? "application/json" };
  // The service tells a file's format from its content; a browser's guess from the name is often wrong.
  if (call.json || call.file) headers["Content-Type"] = call.json ? "application/json" : "application/octet-stream";
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const body = call.json ? JSON.stringify(call.json) : call.file;
  const response = await fetch(urlOf(call), { method: methodOf(call), headers, body }).catch(() => {
    const changed = call.file ? " If the file has changed since you chose it, choose it again." : "";
    throw new Refusal({ detail: `The service did not answer. Check that it is running, then try again.${changed}` });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const { status } = response;
  const refusal = new Refusal({ detail: `The service answered with status ${status}.`, ...problem, status });
  if (["unauthorized", "forbidden"].includes(problem.code)) key.onRefused(refusal);
  throw refusal;
}

export const ask = async (call) => (await send(call)).json();

/** The newest thousand datasets, jobs or models. */
export const list = async (path, query = []) => (await ask({ path, query: [...query, ["limit", 1000]] })).items;

const isUnfinished = (job) => job.status === "queued" || job.status === "running";

/** A job after each change, until it has ended. EventSource cannot send a key, so the stream is read here. */
export async function* follow(job) {
  while (isUnfinished(job)) {
    const response = await send({ path: pathOf("jobs", job.id, "events"), accept: "text/event-stream" });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    try {
      for (let chunk; !(chunk = await reader.read().catch(() => ({ done: true }))).done;) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const line of lines) if (line.startsWith("data:")) yield (job = JSON.parse(line.slice(5)));
      }
    } finally {
      reader.cancel().catch(() => {});
    }
    if (isUnfinished(job)) await new Promise((resume) => setTimeout(resume, 1000));
  }
}
