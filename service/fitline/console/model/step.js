// Step 3: read a model, and open its report.

import { hrefOf } from "../address.js";
import { get, key, pathOf, send, urlOf } from "../api.js";
import { h } from "../dom.js";
import { refitting } from "../fit/step.js";
import { headline, howFitted, scoreTable } from "../results.js";
import { button, download, step } from "../ui/controls.js";
import { warnings } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { modelTabs } from "./tabs.js";

/** `dataset` is the model's own, or null where that is gone. */
export async function modelStep(model, dataset) {
  const metrics = await get("models", model.id, "metrics");
  const result = outcome();
  const title = h("div.spacer", h("p.headline", headline(model.spec)), h("p.muted", howFitted(model, false)));
  return step(
    "model",
    "Model",
    h("div.row.top", title, dataset && reportButtons(model, result)),
    warnings(model.warnings, dataset ? refitting(model.spec, dataset, result) : undefined),
    result,
    metrics.train && scoreTable(model.spec, metrics),
    await modelTabs({ ...model, metrics }, dataset),
  );
}

function reportButtons({ id }, result) {
  const report = { path: pathOf("models", id, "report"), accept: "text/html" };
  const href = key.get() ? urlOf({ path: "console/model/report.html" }) + hrefOf({ model: id }) : urlOf(report);
  const save = button("Download", () =>
    result.run("Drawing the report…", async () => download(await (await send(report)).blob(), `${id}.html`)),
  );
  save.ariaLabel = "Download the report";
  // Only a tab that knows its opener gets a copy of the key.
  return [h("a.button", { href, target: "_blank", rel: "opener" }, "Open the report"), save];
}
