// Parts of the page that follow from the address and the service, and hold no state of their own.

import { address } from "../address.js";
import { Refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { button } from "./controls.js";
import { failure } from "./messages.js";

let revision = 0;

/**
 * An element that shows what `load(address, signal)` gives, and loads again whenever `keyOf(address)` changes.
 * Until then the old contents cannot be used, and a failure takes their place: nothing acts on what is not on show.
 * `signal` is aborted once the contents are out of date. A `live` part also loads again after `refresh()`.
 */
export function derived(keyOf, load, { live = false } = {}) {
  const element = h("div.derived");
  let shown = {};
  let controller;

  async function reload(isStale) {
    element.abort();
    const { signal } = (controller = new AbortController());
    if (isStale) {
      for (const part of element.querySelectorAll(".derived")) part.abort();
      for (const child of element.children) child.inert = true;
    }
    element.ariaBusy = "true";
    let contents;
    try {
      contents = await load(address(), signal);
    } catch (error) {
      contents = failure(error, () => null, button("Try again", refresh));
      if (!signal.aborted) shown = {};
      if (!(error instanceof Refusal)) reportError(error);
    }
    if (signal.aborted) return;
    for (const part of element.querySelectorAll(".derived")) part.abort();
    fill(element, contents).ariaBusy = null;
    syncAll(element);
    element.dispatchEvent(new Event("shown", { bubbles: true }));
  }

  element.abort = () => controller?.abort();
  element.sync = () => {
    const before = shown;
    shown = { key: JSON.stringify(keyOf(address())), revision: live && revision };
    if (shown.key !== before.key || shown.revision !== before.revision) reload(shown.key !== before.key);
  };
  return element;
}

/** Outer parts come first, so those within one that is being replaced are passed over. */
export function syncAll(parent = document) {
  for (const part of parent.querySelectorAll(".derived")) if (!part.closest("[inert]")) part.sync();
}

/** To call once something stored has changed. */
export function refresh() {
  revision++;
  syncAll();
}

/** Moves the keyboard and the eye to a section, as soon as it is there. A later call takes the place of this one. */
export function reveal(id) {
  awaited = id;
}

let awaited;
addEventListener("popstate", () => (awaited = null));
addEventListener("shown", () => {
  const section = document.getElementById(awaited);
  if (!section || section.closest("[inert], [aria-busy]")) return;
  awaited = null;
  section.querySelector("h2").focus({ preventScroll: true });
  // After any progress above it has gone, or the page would move again.
  requestAnimationFrame(() => section.scrollIntoView());
});
