// The README's calls through openapi-fetch, typed by openapi-typescript. Arguments: the service's URL and houses.csv.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import createClient from "openapi-fetch";
import type { paths } from "./fitline-api.js";

const [baseUrl, housesPath] = process.argv.slice(2);
assert(baseUrl && housesPath);
const client = createClient<paths>({ baseUrl });

const file = await readFile(housesPath, "utf8");
const form = new FormData();
form.append("file", new Blob([file]), "houses.csv");
const dataset = await client.POST("/datasets", {
  params: { query: { name: "houses" } },
  body: { file },
  bodySerializer: () => form,
});
assert.equal(dataset.data?.n_rows, 200);

const job = await client.POST("/fit", {
  params: { query: { wait: 120 } },
  body: { dataset: "houses", target: "price", name: "prices" },
});
assert.equal(job.data?.status, "succeeded");

const params = { path: { id: "prices" } };
const answer = await client.POST("/models/{id}/predict", { params, body: { rows: [{ area: 120, rooms: 4 }] } });
// The answer's type is that of JSON or, for CSV and Arrow, a string.
assert(typeof answer.data === "object");
assert.equal(answer.data.model_id, job.data.model_id);
const [price] = answer.data.predictions;
assert(price && price > 300_000 && price < 400_000);

const metrics = await client.GET("/models/{id}/metrics", { params });
assert.equal(metrics.data?.train?.n, 200);

// Nested options need none of their defaults either, and a refusal is typed.
const refusal = await client.POST("/fit", {
  body: { dataset: "houses", target: "prize", solver: { method: "gd" }, penalty: { alpha: 1 } },
});
assert.equal(refusal.error?.status, 422);
assert(refusal.error.detail.includes("prize"));

export function callsThatMustNotCompile() {
  // @ts-expect-error: a fit needs a dataset.
  client.POST("/fit", { body: { target: "price" } });
  // @ts-expect-error: rows are objects.
  client.POST("/models/{id}/predict", { params, body: { rows: [120, 4] } });
}
