// Storing a file as a dataset, once for each way of reading it, under a name that says which.

import { ask, list } from "../api.js";

// A browser forgets a file at a reload, so this is all that cannot come from the address or the service.
const uploads = new Map();
let queue = Promise.resolve();

/** The call that stored a dataset, if this page made it. It holds the `file`. */
export const uploadOf = (datasetId) => uploads.get(datasetId)?.call;

/** Gives the dataset's id. Uploads take turns, so that a second click finds what the first stored. */
export function upload(file, query) {
  const turn = queue.then(() => store(file, query));
  queue = turn.catch(() => {});
  return turn;
}

async function store(file, query) {
  const stored = await list("datasets");
  const reading = JSON.stringify(query.toSorted());
  const same = stored.find(({ id }) => uploadOf(id)?.file === file && uploads.get(id).reading === reading);
  if (same) return same.id;
  const call = { path: "datasets", query: [["name", freeName(file.name, query, stored)], ...query], file };
  try {
    const { id } = await ask({ ...call, query: [...call.query, ["if_name_free", "true"]] });
    uploads.set(id, { call, reading });
    return id;
  } catch (refusal) {
    // Somebody else's upload has taken the name since the list was read.
    if (refusal.code === "name_taken") return store(file, query);
    throw refusal;
  }
}

/** Never a name in use: giving it again would take it from whoever relies on it. */
function freeName(fileName, query, datasets) {
  const taken = new Set(datasets.flatMap((dataset) => dataset.names));
  const slug = (text) =>
    [...(text.normalize().match(/[\p{L}\p{N}][\p{L}\p{N}\p{Mn}\p{Mc}]*/gu) ?? []).join("-")].slice(0, 56).join("");
  const differences = query.map(([option, value]) =>
    ["sheet", "types", "date_order"].includes(option) ? value : `${option} ${value}`,
  );
  const stem = [slug(fileName.replace(/\.\w+(\.gz)?$/, "")) || "data", slug(differences.join(" "))]
    .filter(Boolean)
    .join("-");
  let name = stem;
  for (let copy = 2; taken.has(name); copy++) name = `${stem}-${copy}`;
  return name;
}
