// The plots that check a fit, for each family.

import { figure } from "../console/charts.js";
import { number } from "../console/format.js";
import { againstActual, calibrationPlot, normalQuantiles, residuals, rocCurve } from "./figures.js";

const percent = (value) => `${number(100 * value, 3)}%`;

/** Such as "9.9% of the training rows and 11% of the held-out ones". */
function sharesOf({ parts: [training, heldOut] }, field) {
  const others = field in heldOut ? ` and ${percent(heldOut[field])} of the held-out ones` : "";
  return `${percent(training[field])} of the training rows${others}`;
}

function predictedFigure(contents, caption = "A perfect prediction lies on the dotted line.") {
  return figure("Predicted against actual", againstActual(contents), caption);
}

function quantileFigure(contents, caption, title) {
  return figure("Normal Q-Q", normalQuantiles(contents, title), caption);
}

function devianceFigure(contents, caption) {
  return figure("Deviance residuals", residuals(contents, "Deviance residual"), caption);
}

const CHECKS = {
  gaussian: (contents) => [
    predictedFigure(contents),
    figure("Residuals", residuals(contents), "A bend suggests a missing term; a funnel, uneven noise."),
    quantileFigure(contents, "Normal residuals follow the line through the training quartiles."),
  ],
  binomial: (contents) => [
    figure(
      "ROC curve",
      rocCurve(contents),
      "The nearer the top left corner, the better. Guessing gives the dotted line.",
    ),
    figure(
      "Calibration",
      calibrationPlot(contents),
      "Each point is a tenth of the rows. Chances that come true as often as they say lie on the dotted line.",
    ),
    devianceFigure(
      contents,
      "Yeses lie above 0 and noes below. Rows far from 0 are those that the model least expected.",
    ),
  ],
  poisson: (contents) => [
    predictedFigure(contents),
    devianceFigure(contents, "Most lie within ±2 unless counts are overdispersed. Each small count makes a stripe."),
  ],
  gamma: (contents) => [
    predictedFigure(contents),
    devianceFigure(
      contents,
      "A bend suggests a missing term; a funnel, a spread that is not in proportion to the mean.",
    ),
    quantileFigure(contents, "Gamma noise gives deviance residuals that are close to normal.", "Deviance residual"),
  ],
  huber: (contents) => [
    predictedFigure(contents),
    figure(
      "Residuals",
      residuals(contents),
      `${sharesOf(contents, "share_downweighted")} lie far enough out to weigh less.`,
    ),
    quantileFigure(contents, "Tails that leave the line are the outliers that this fit resists."),
  ],
  quantile: (contents) => [
    predictedFigure(
      contents,
      `About ${percent(contents.model.spec.quantile)} of the rows should lie above the dotted line.`,
    ),
    figure("Residuals", residuals(contents), `${sharesOf(contents, "share_below")} are at or below their prediction.`),
  ],
};

export const checkFigures = (contents) => CHECKS[contents.model.spec.family](contents);
