// Asking for the API key, whenever the service refuses the one that the tab has.

import { key, Refusal, sendWith } from "../api.js";
import { h } from "../dom.js";
import { field, form, submit } from "./controls.js";
import { dialog } from "./dialog.js";
import { outcome } from "./outcome.js";

/** All the calls that are refused meanwhile wait for one answer. */
export function askForKeys() {
  let asking;
  key.renew = (refusal) => (asking ??= askForKey(refusal).finally(() => (asking = null)));
}

async function askForKey(refusal) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const result = outcome();
  const unlock = () =>
    result.run("Checking…", async () => {
      await check(input.value.trim());
      key.set(input.value.trim());
      asked.close("accepted");
    });
  const why =
    refusal.status === 403 ? refusal.message : key.get() && "The service no longer takes the key that this tab has.";
  const asked = dialog(
    "This service needs a key",
    why && h("p", why),
    h("p.muted", "It is the FITLINE_API_KEY that the service was started with. This tab keeps it until you close it."),
    form(unlock, h("div.row.bottom", field("API key", input), submit("Continue"))),
    result,
  );
  if (!(await asked.closed)) throw new Refusal({ detail: "This needs the service’s key.", status: refusal.status });
}

async function check(typed) {
  const wrong = new Refusal({ detail: "That is not this service’s key." });
  if (/[^ -~]/.test(typed)) throw wrong;
  await sendWith(typed, { path: "jobs", query: [["limit", 1]] }).catch((refusal) => {
    throw refusal.status === 401 ? wrong : refusal;
  });
}
