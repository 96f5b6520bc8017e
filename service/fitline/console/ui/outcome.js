// The place where the outcome of an action appears.

import { Refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { failure } from "./messages.js";

/**
 * `run(label, work, offer)` shows `label` while `work` runs, then whatever it returns, or its refusal with the ways
 * out that `offer` knows (see messages.js). A later run overtakes an earlier one.
 */
export function outcome() {
  const place = h("div.outcome");
  let latest = 0;
  place.run = async (label, work, offer, ...afterFailure) => {
    const turn = ++latest;
    fill(place, label && h("p.muted.working", { role: "status" }, label));
    try {
      const result = await work();
      if (turn === latest) fill(place, result);
    } catch (error) {
      if (turn === latest) fill(place, failure(error, offer), afterFailure);
      if (!(error instanceof Refusal)) throw error;
    }
  };
  place.clear = () => place.run("", () => null);
  return place;
}
