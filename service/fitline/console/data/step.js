// Step 1: upload a table or pick a stored one, and see how it was read.

import { go } from "../address.js";
import { page } from "../api.js";
import { fill, h } from "../dom.js";
import { field, link, select, step } from "../ui/controls.js";
import { curlBox } from "../ui/curl.js";
import { derived, refresh, reveal } from "../ui/derived.js";
import { chooseFile, dropZone } from "../ui/drop.js";
import { datasetChoice } from "../ui/labels.js";
import { warnings } from "../ui/messages.js";
import { outcome } from "../ui/outcome.js";
import { columnTable, shape } from "./columns.js";
import { queryOf, readingOptions } from "./reading.js";
import { upload, uploadOf } from "./upload.js";

/** `dataset` is null before one is chosen. `note` stands in for one that is gone. */
export function dataStep(dataset, note) {
  const results = h("div.outcome");

  /** A file that comes alone is shown once it is stored. Each of several gets a line. */
  function take(files, query = []) {
    const places = files.map(() => outcome());
    fill(results, places);
    files.forEach((file, at) => read(places[at], file, query, files.length === 1));
  }

  const prompt = dataset ? "Drop another file here, or choose one" : "Drop a file here, or choose one";
  const zone = dropZone(prompt, "CSV, Excel, Parquet or JSON, with a row of column names", take);
  const earlier = derived(
    () => "",
    () => picker(dataset),
    { live: true },
  );
  return step("data", "Data", h("div.source", zone, earlier), results, note, dataset && details(dataset, take));
}

function read(place, file, query, isAlone) {
  const { offer, form } = readingOptions(query, (changed) => read(place, file, changed, isAlone));
  async function work() {
    const target = { dataset: await upload(file, query) };
    if (isAlone && place.isConnected) {
      reveal("data");
      return go(target);
    }
    refresh();
    return h("p", { role: "status" }, link(file.name, target), " is stored.");
  }
  place.run(`Reading ${file.name}…`, work, offer, h("p.muted", `${file.name} was not stored.`), form);
}

async function picker(dataset) {
  const { items } = await page("datasets");
  const choice = select([["", "Choose…"], ...items.map(datasetChoice)], dataset?.id);
  choice.onchange = () => {
    reveal("data");
    go({ dataset: choice.value });
  };
  return items.length > 0 && field("Or one from before", choice);
}

function details(dataset, take) {
  const call = uploadOf(dataset.id);
  const readAgain = (query) => (call ? take([call.file], query) : chooseFile((file) => take([file], query)));
  const { offer, form } = readingOptions(queryOf(dataset), readAgain, dataset.reading ?? {});
  // The warnings repeat the columns' problems, but only the first few.
  const problems = dataset.columns
    .filter((column) => column.problem)
    .map(({ problem, cause, remedies }) => ({ message: problem, cause, remedies }));
  const notes = [
    ...problems,
    ...dataset.warnings.filter(({ message }) => !problems.some((each) => each.message === message)),
  ];
  const isFromFile = Boolean(dataset.reading);
  const needsFile = isFromFile && !call && notes.some((note) => note.remedies?.length);
  return [
    shape(dataset),
    warnings(notes, isFromFile ? offer : undefined),
    needsFile &&
      h("p.muted", "The service keeps the table and not the file, so these buttons ask you for the file again."),
    columnTable(dataset),
    h("div.folds", isFromFile && form, call && curlBox(() => call)),
  ];
}
