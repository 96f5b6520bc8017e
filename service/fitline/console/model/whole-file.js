// Predictions for each row of a file, or the model's scores on it.

import { ask, pathOf } from "../api.js";
import { readingOptions } from "../data/reading.js";
import { fill, h } from "../dom.js";
import { isoDate } from "../format.js";
import { scoreRows } from "../results.js";
import { download, field, select } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { dropZone } from "../ui/drop.js";
import { warnings } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { predict } from "./answers.js";

export function wholeFile(model) {
  const mode = select([
    ["predict", "A prediction for each row"],
    ["metrics", "Scores against its own target"],
  ]);
  const results = h("div.outcome");
  let jobs = [];

  function run(job) {
    const { file, query, place } = job;
    const { offer, form } = readingOptions(query, (changed) => run(Object.assign(job, { query: changed })));
    async function work() {
      const { call, notes, result } = await (mode.value === "predict" ? predictions : scores)(model, file, query);
      return [
        warnings(notes, offer),
        result,
        h(
          "div.folds",
          form,
          curlBox(() => call),
        ),
      ];
    }
    place.run(`Reading ${file.name}…`, work, offer, form);
  }

  function take(files) {
    jobs = files.map((file) => ({ file, query: [], place: outcome() }));
    fill(
      results,
      jobs.map(({ file, place }) => [h("span.label", file.name), place]),
    );
    jobs.forEach(run);
  }

  mode.onchange = () => jobs.forEach(run);
  const zone = dropZone("Drop a file here, or choose one", "It needs this model’s columns, and may have others", take);
  return [h("div.source", zone, field("Give me", mode)), results];
}

async function scores(model, file, query) {
  const call = { path: pathOf("models", model.id, "metrics"), query, file };
  const evaluation = await ask(call);
  return { call, notes: evaluation.warnings, result: scoreRows(model.spec, [["This file", evaluation]]) };
}

async function predictions(model, file, reading) {
  const answer = await predict(model, {
    query: [["keep", "*"], ["invalid", "null"], ...reading],
    file,
    accept: "text/csv",
  });
  const { response, call, label, about } = answer;
  // Without the byte order mark, Excel takes UTF-8 for the local code page.
  const csv = new Blob(["\ufeff", labelled(await response.text(), answer)], { type: "text/csv" });
  const onclick = () => download(csv, `${file.name.replace(/\.\w+$/, "")}-predictions.csv`);
  const contents = `Its own columns, then the predicted ${label}${about ? `, with 95% limits for ${about}` : ""}.`;
  const result = h(
    "div.row",
    h("button.primary", { onclick }, "Download the predictions"),
    h("span.muted", { role: "status" }, contents),
  );
  return { call, notes: JSON.parse(response.headers.get("X-Warnings")), result };
}

/** The service's CSV, whose last columns are its own: those get names that say what they hold, and dates for days. */
function labelled(csv, { label, isDate, about }) {
  const names = [
    `predicted ${label}`,
    ...(about ? ["lower", "upper"].map((end) => `${end} 95% limit for ${about}`) : []),
  ];
  // The second branch passes over quoted text, in which a line may end.
  const ownCells = new RegExp(`((?:,(?:"\\w+"|[^,"\\r\\n]*)){${names.length}})(?=\\r?\\n|$)|"[^"]*"`, "g");
  const asDate = (days) => isoDate(Math.round(days * 1440) / 1440).replace("T", " ");
  let isHeader = true;
  return csv.replace(ownCells, (match, cells) => {
    if (!cells) return match;
    if (!isHeader) return isDate ? cells.replace(/[^,]+/g, asDate) : cells;
    isHeader = false;
    return names.map((name) => `,"${name.replaceAll('"', '""')}"`).join("");
  });
}
