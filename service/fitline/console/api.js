// The service's public API. A call is `{path, method, query, json, file, accept}`: `send` makes it, and curl.js spells it.

/** A problem document, or a service that did not answer. Each of `remedies` is a `{parameter, value}` to try. */
export class Refusal extends Error {
  constructor({ detail, cause, status, code, remedies = [] }) {
    super(detail);
    Object.assign(this, { cause, status, code, remedies });
  }
}

/** The API key lasts as long as the tab, and never appears in an address. `renew` asks for another. */
export const key = {
  get: () => sessionStorage.getItem("fitline key"),
  set: (value) => sessionStorage.setItem("fitline key", value),
  renew: (refusal) => Promise.reject(refusal),
};

export const pathOf = (...steps) => steps.map(encodeURIComponent).join("/");

/** Relative to this file, so that a proxy can serve everything under a prefix. `query` holds [name, value] pairs. */
export function urlOf({ path, query = [] }) {
  return Object.assign(new URL(`../${path}`, import.meta.url), { search: new URLSearchParams(query) }).href;
}

export async function sendWith(apiKey, { method, json, file, accept, signal, ...place }) {
  const headers = { Accept: accept ?? "application/json" };
  // The service tells a file's format from its content; a browser's guess from the name is often wrong.
  if (json || file) headers["Content-Type"] = json ? "application/json" : "application/octet-stream";
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  const body = json ? JSON.stringify(json) : file;
  method ??= body ? "POST" : "GET";
  const response = await fetch(urlOf(place), { method, headers, body, signal }).catch(() => {
    const changed = file ? " If the file has changed since you chose it, choose it again." : "";
    throw new Refusal({ detail: `The service did not answer. Check that it is running, then try again.${changed}` });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const { status } = response;
  throw new Refusal({ detail: `The service answered with status ${status}.`, ...problem, status });
}

/** A call that is refused for its key waits for another key, and is then made again. */
export async function send(call) {
  const used = key.get();
  try {
    return await sendWith(used, call);
  } catch (refusal) {
    if (!["unauthorized", "forbidden"].includes(refusal.code)) throw refusal;
    if (key.get() === used) await key.renew(refusal);
    return send(call);
  }
}

export const ask = async (call) => (await send(call)).json();
export const get = (...steps) => ask({ path: pathOf(...steps) });

/** Null for what has been deleted. */
export const find = (...steps) =>
  get(...steps).catch((refusal) => (refusal.status === 404 ? null : Promise.reject(refusal)));

/** The first thousand items of a list, and the `next` cursor. */
export const page = (path, query = []) => ask({ path, query: [...query, ["limit", 1000]] });

export async function list(path, query = []) {
  let { items, next } = await page(path, query);
  while (next) {
    const more = await page(path, [...query, ["cursor", next]]);
    items = items.concat(more.items);
    next = more.next;
  }
  return items;
}
