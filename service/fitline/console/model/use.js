// Step 4: put a model to use on one row, on a file, or under a name.

import { ask, pathOf } from "../api.js";
import { h } from "../dom.js";
import { endpoint } from "../name/holder.js";
import { field, form, link, part, step } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { refresh } from "../ui/derived.js";
import { forcing } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { oneRow } from "./one-row.js";
import { wholeFile } from "./whole-file.js";

export const useStep = (model, dataset) =>
  step(
    "use",
    "Use it",
    part("Try a prediction", oneRow(model, dataset)),
    part("Score a file", wholeFile(model)),
    part("Promote it to a name", promotion(model)),
  );

function promotion(model) {
  const input = h("input", { required: true, placeholder: "production", autocapitalize: "off" });
  // A browser would take these for steps of the path.
  input.oninput = () =>
    input.setCustomValidity(/^\s*(\.|$)|\//.test(input.value) ? "Use letters, digits, - and _." : "");
  const result = outcome();

  function promote(name, query = []) {
    const call = { method: "PUT", path: pathOf("models", model.id, "names", name), query };
    async function move() {
      await ask(call);
      refresh();
      const watch = link("Watch it, or roll it back", { name });
      return [
        h("p", { role: "status" }, "This model now answers at ", endpoint(name), ". ", watch),
        curlBox(() => call),
      ];
    }
    // For the name that was refused, whatever the field holds by then.
    result.run(
      "Naming…",
      move,
      forcing("Promote anyway", () => promote(name, [["force", "true"]])),
    );
  }

  return [
    h("p.muted", "Applications call a model by name. A name in use moves here at once, and can be rolled back."),
    form(() => promote(input.value.trim()), h("div.row.bottom", field("Name", input), h("button", "Promote"))),
    result,
  ];
}
