// Asking a model for predictions in its target's own units, and saying what they are.

import { pathOf, send } from "../api.js";

/** What a model predicts of `target`, such as "chance of churned". */
export function quantity({ spec }, target) {
  if (spec.family === "binomial") return `chance of ${target}`;
  if (spec.family !== "quantile") return target;
  return spec.quantile === 0.5 ? `median ${target}` : `${spec.quantile} quantile of ${target}`;
}

/** Where a model has intervals, the widest kind that needs nothing but its inputs. */
function intervalOf({ coefficients, spec }) {
  if (spec.absorb.length || !coefficients.some((row) => row.std_error !== null)) return null;
  return spec.family === "gaussian" && spec.weights?.kind !== "precision" ? "prediction" : "confidence";
}

const isTransformed = ({ spec, target_column }) =>
  spec.target !== target_column && /^(log|log1p|sqrt)\(/.test(spec.target);

/** The call for predictions, from its `json` or `file` and any `query` of its own. */
export function predictionCall(model, { query = [], ...body }, scale = isTransformed(model) && "original") {
  const options = Object.entries({ scale, interval: intervalOf(model) }).filter(([, value]) => value);
  return { path: pathOf("models", model.id, "predict"), query: [...options, ...query], ...body };
}

/** The `response` and its `call`; the `label` of what was predicted, whether it `isDate`, and whom its limits are `about`. */
export async function predict(model, request) {
  let call = predictionCall(model, request);
  const response = await send(call).catch((refusal) =>
    refusal.code === "no_original_scale"
      ? send((call = predictionCall(model, request, null)))
      : Promise.reject(refusal),
  );
  const target = call.query.some(([name]) => name === "scale") ? model.target_column : model.spec.target;
  const centre = { binomial: "the chance", quantile: "the quantile" }[model.spec.family] ?? "the mean";
  return {
    response,
    call,
    label: quantity(model, target),
    isDate: model.target_type === "date" && target === model.target_column,
    about: { prediction: "a new row", confidence: centre }[intervalOf(model)],
  };
}
