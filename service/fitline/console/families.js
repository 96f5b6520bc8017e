// What each family's fit, loss and scores are called.

import { number, share } from "./format.js";

const R2 = { field: "r2", name: "R²", meaning: "share explained", show: share };
const RMSE = { field: "rmse", name: "RMSE", meaning: "typical error", show: number };
const MAE = { field: "mae", name: "MAE", meaning: "mean error", show: number };
const AUC = { field: "auc", name: "AUC", meaning: "yes ranked above no", show: share };
const ACCURACY = { field: "accuracy", name: "Accuracy", meaning: "share called right", show: share };
const lossScore = (name) => ({ field: "loss", name, meaning: "less is better", show: number });

// `scale` is what coefficients add up to. The first of the `scores` is the one that models are compared by.
const FAMILIES = {
  gaussian: { name: "Least squares", loss: "Mean squared error", scale: "prediction", scores: [R2, RMSE, MAE] },
  binomial: { name: "Logistic", loss: "Log loss", scale: "log odds", scores: [AUC, lossScore("Log loss"), ACCURACY] },
  poisson: { name: "Poisson", loss: "Mean deviance", scale: "log of the prediction" },
  gamma: { name: "Gamma", loss: "Mean deviance", scale: "log of the prediction" },
  huber: { name: "Huber", loss: "Huber loss", scale: "prediction" },
  quantile: { name: "Quantile", loss: "Pinball loss", scale: "prediction" },
};

export function familyOf(spec) {
  const family = FAMILIES[spec.family];
  return {
    isGaussian: family === FAMILIES.gaussian,
    scores: [lossScore(family.loss), RMSE, MAE],
    ...family,
    name: spec.quantile ? `${family.name} ${spec.quantile}` : family.name,
  };
}
