// Step 3: read a model, and open its report.

import { key, pathOf, send, urlOf } from "./api.js";
import { trainingCurves } from "./charts.js";
import { button, download, outcome, section } from "./controls.js";
import { h } from "./dom.js";
import { familyOf } from "./families.js";
import { coefficientTable, headline, howFitted, notices, scoreTable } from "./results.js";

export function modelStep(model, metrics, history) {
  const result = outcome();
  const report = { path: pathOf("models", model.id, "report"), accept: "text/html" };
  const withReport = (use) =>
    result.run("Drawing the report…", async () => void use(await (await send(report)).blob()));

  // A link cannot carry the key, so with one the page is fetched here and handed to the new tab.
  function openWithKey(event) {
    if (!key.get()) return;
    event.preventDefault();
    const tab = open();
    let isOpened = false;
    withReport((page) => (isOpened = tab.location = URL.createObjectURL(page))).then(() => isOpened || tab.close());
  }

  const link = h(
    "a.button",
    {
      href: urlOf(report),
      target: "_blank",
      onclick: openWithKey,
      onauxclick: (event) => event.button === 1 && openWithKey(event),
    },
    "Open the report",
  );
  const save = button("Download", () => withReport((page) => download(page, `${model.id}.html`)));
  save.ariaLabel = "Download the report";
  section(
    "model",
    "Model",
    h(
      "div.row.top",
      h("div.spacer", h("p.headline", headline(model.spec)), h("p.muted", howFitted(model))),
      link,
      save,
    ),
    result,
    notices(model.warnings),
    scoreTable(model.spec, metrics),
    h(
      "div",
      h("h3", "Coefficients"),
      h(
        "p.muted",
        `What one more of a term adds to the ${familyOf(model.spec).scale}, with the others held still. Dates count in days, and a level is set against the one not listed.`,
      ),
    ),
    coefficientTable(model.coefficients),
    history.epoch.length > 0 && trainingCurves(model.spec, history, metrics.train),
  );
}
