// The report's plots of rows and coefficients. Each function gives what `plot` takes.

import { number, valueOf } from "../console/format.js";
import { literal, shortened, termLabels, wrapped } from "../console/labels.js";

const PARTS = [
  { name: "Training", colour: "first", symbol: "circle" },
  { name: "Held out", colour: "second", symbol: "diamond" },
];
const PIXELS_PER_TICK = 36;
const MILLISECONDS_PER_DAY = 86_400_000;

/** One trace for training rows and one for held-out rows. `x` and `y` map a point's position to a value. */
function scatter(points, x, y, colours, describe = () => "") {
  const crowded = points.row.length > 500;
  return PARTS.map(({ name, colour, symbol }, part) => {
    const own = [...points.row.keys()].filter((at) => points.held_out[at] === part);
    const hovertext = own.map(
      (at) =>
        `${name} row ${points.row[at]}${describe(at)}<br>actual ${number(points.actual[at], 6)}` +
        `<br>predicted ${number(points.predicted[at], 6)}<br>residual ${number(points.residual[at])}`,
    );
    const marker = { color: colours[colour], symbol, size: crowded ? 4 : 6, opacity: crowded ? 0.5 : 0.75 };
    return { name, mode: "markers", x: own.map(x), y: own.map(y), hovertext, hoverinfo: "text", marker };
  }).filter((trace) => trace.x.length);
}

function guide(x, y, colours) {
  return {
    mode: "lines",
    x,
    y,
    line: { color: colours.muted, width: 1, dash: "dot" },
    hoverinfo: "skip",
    showlegend: false,
  };
}

const span = (values) => [Math.min(...values), Math.max(...values)];

export const againstActual =
  ({ points, model }) =>
  (colours) => ({
    traces: [
      ...scatter(
        points,
        (at) => points.actual[at],
        (at) => points.predicted[at],
        colours,
      ),
      guide(span(points.actual), span(points.actual), colours),
    ],
    x: { title: `Actual ${model.spec.target}` },
    y: { title: "Predicted" },
  });

export const residuals =
  ({ points, model }, title = "Actual − predicted") =>
  (colours) => ({
    traces: [
      ...scatter(
        points,
        (at) => points.predicted[at],
        (at) => points.residual[at],
        colours,
      ),
      guide(span(points.predicted), [0, 0], colours),
    ],
    x: { title: `Predicted ${model.spec.target}` },
    y: { title },
  });

export const normalQuantiles =
  ({ parts, model }, title) =>
  (colours) => {
    const { normal, quartiles } = parts[0].quantiles;
    const line = (score) => (quartiles[0] + quartiles[1]) / 2 + (score * (quartiles[1] - quartiles[0])) / (2 * 0.6745);
    const traces = PARTS.flatMap(({ name, colour, symbol }, part) => {
      const own = parts[part].quantiles;
      const marker = { color: colours[colour], symbol, size: 5, opacity: 0.75 };
      return own ? [{ name, mode: "markers", x: own.normal, y: own.residual, marker, hoverinfo: "x+y" }] : [];
    });
    return {
      traces: [...traces, guide(span(normal), span(normal).map(line), colours)],
      x: { title: "Normal quantile" },
      y: { title: title ?? (model.spec.weights?.kind === "precision" ? "Residual × √weight" : "Residual") },
    };
  };

/** One line for each part that `trace(part)` gives one for, and the diagonal. */
function againstDiagonal(parts, trace, colours) {
  const traces = PARTS.flatMap(({ name, colour, symbol }, at) => {
    const own = trace(parts[at]);
    const style = { line: { color: colours[colour], width: 2 }, marker: { symbol, size: 7 } };
    return own ? [{ name, hoverinfo: "text", ...style, ...own }] : [];
  });
  const ends = [0, Math.max(...traces.flatMap(({ x, y }) => [...x, ...y]), 0)];
  return [...traces, guide(ends, ends, colours)];
}

export const rocCurve =
  ({ parts }) =>
  (colours) => ({
    traces: againstDiagonal(
      parts,
      ({ roc }) =>
        roc && {
          mode: "lines",
          x: roc.false_positive_rate,
          y: roc.true_positive_rate,
          hovertext: roc.threshold.map((chance) => `yes from a chance of ${number(chance, 3)}`),
          hoverinfo: "x+y+text",
        },
      colours,
    ),
    x: { title: "Share of noes called yes" },
    y: { title: "Share of yeses called yes" },
  });

export const calibrationPlot =
  ({ parts }) =>
  (colours) => ({
    traces: againstDiagonal(
      parts,
      ({ calibration: bins }) =>
        bins && {
          mode: "lines+markers",
          x: bins.map((bin) => bin.predicted),
          y: bins.map((bin) => bin.observed),
          hovertext: bins.map((bin) => `predicted ${number(bin.predicted, 3)}<br>observed ${number(bin.observed, 3)}`),
        },
      colours,
    ),
    x: { title: "Mean predicted chance" },
    y: { title: "Observed share of yes" },
  });

/** Terms stand at numbered places, so that Plotly never takes a name for a number or a date. */
export const estimates = (rows) => (colours) => {
  const places = [...rows.keys()];
  const hovertext = rows.map((row) => `${wrapped(row.term)}<br>${number(row.estimate, 6)}`);
  const reach = (limit) => rows.map((row) => Math.abs((row[limit] ?? row.estimate) - row.estimate));
  const error_x = {
    array: reach("ci_upper"),
    arrayminus: reach("ci_lower"),
    width: 0,
    thickness: 2,
    color: colours.first,
  };
  const marker = { color: colours.first, size: 7 };
  const terms = rows.map((row) => row.term);
  return {
    traces: [
      { mode: "markers", x: rows.map((row) => row.estimate), y: places, hovertext, hoverinfo: "text", error_x, marker },
    ],
    x: { title: "Estimate", nticks: 4, rangemode: "tozero", zeroline: true, zerolinecolor: colours.muted },
    y: { tickvals: places, ticktext: termLabels(terms, 24), range: [rows.length - 0.5, -0.5] },
    height: Math.max(300, 90 + 34 * rows.length),
  };
};

export const fittedCurve =
  ({ curve, points, model }) =>
  (colours, width) => {
    const [input] = model.inputs;
    const isDated = input.type === "date" && !curve.labels;
    const place = (x) => (isDated ? x * MILLISECONDS_PER_DAY : x);
    const label = (x) => (curve.labels ? curve.labels[x] : valueOf(input.type, x));
    // Rows of one level are spread sideways, by the golden ratio, so that they do not hide one another.
    const jitter = (at) => (curve.labels ? (((at * 0.618034) % 1) - 0.5) * 0.4 : 0);
    const x = (at) => (points.x[at] === null ? null : place(points.x[at]) + jitter(at));
    const describe = (at) => `<br>${wrapped(`${input.name}: ${points.x[at] === null ? "" : label(points.x[at])}`)}`;
    const rows = scatter(points, x, (at) => points.actual[at], colours, describe);
    const fit = {
      name: "Fit",
      x: curve.x.map(place),
      y: curve.predicted,
      hovertext: curve.x.map((value, at) => `${wrapped(label(value))}<br>predicted ${number(curve.predicted[at], 6)}`),
      hoverinfo: "text",
    };
    const axis = { title: input.name, type: isDated ? "date" : "linear" };
    const y = { title: model.spec.target };
    if (!curve.labels) {
      const line = { ...fit, mode: "lines", line: { color: colours.text, width: 2 } };
      return { traces: [...bands(curve, fit.x, model.spec, colours), ...rows, line], x: axis, y, height: 380 };
    }
    const margins = (limit) => curve.confidence?.[limit].map((value, at) => Math.abs(value - curve.predicted[at]));
    const isDense = curve.x.length > 100;
    const error_y = {
      visible: Boolean(curve.confidence),
      array: margins("upper"),
      arrayminus: margins("lower"),
      width: 0,
      thickness: isDense ? 0.5 : 2,
      color: colours.text,
    };
    const means = { ...fit, mode: "markers", marker: { color: colours.text, size: isDense ? 3 : 8 }, error_y };
    const step = Math.ceil((curve.x.length * PIXELS_PER_TICK) / width);
    const tickvals = curve.x.filter((level) => level % step === 0);
    const shown = tickvals.map((level) => curve.labels[level]);
    const ticktext = shortened(shown, 20).map(literal);
    // Long labels are turned upright, and would take their room from the plot.
    const height = shown.some((text) => text.length > 10) ? 480 : 380;
    const ticked = { ...axis, tickvals, ticktext, autotickangles: [0, 90], showgrid: false };
    return { traces: [...rows, means], x: ticked, y, height };
  };

function bands(curve, x, { quantile }, colours) {
  const kinds = [
    { band: curve.prediction, name: "95% of new rows", opacity: 0.1 },
    { band: curve.confidence, name: `95% for the ${quantile ? "quantile" : "mean"}`, opacity: 0.3 },
  ];
  return kinds
    .filter(({ band }) => band)
    .map(({ band, name, opacity }) => ({
      name,
      opacity,
      mode: "none",
      x: [...x, ...x.toReversed()],
      y: [...band.upper, ...band.lower.toReversed()],
      fill: "toself",
      fillcolor: colours.first,
      hoverinfo: "skip",
    }));
}
