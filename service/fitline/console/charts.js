// Plotly in the page's own colours, and the training curves.

import { h } from "./dom.js";
import { familyOf } from "./families.js";
import { literal, shortened } from "./labels.js";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
let loading;

/** A report carries Plotly with it. The console fetches it when it first has something to draw. */
function plotly() {
  loading ??= globalThis.Plotly ? Promise.resolve() : import("./plotly.min.js");
  return loading.then(() => globalThis.Plotly);
}

/** Past its prefixes Plotly raises an exponent by an inline style, which the page's policy forbids. */
function isExtreme(traces, axis, type) {
  const sizes = traces.flatMap((trace) => Array.from(trace[axis] ?? [], Math.abs)).filter((size) => size > 0);
  const isTiny = (size) => size < 1e-13;
  return sizes.some((size) => size > 1e13) || (type === "log" ? sizes.some(isTiny) : sizes.every(isTiny));
}

/** `describe(colours, width)` gives `{traces, x, y, height}`, where an axis has its `title` as plain text. */
async function plot(element, describe) {
  const Plotly = await plotly();
  if (!element.isConnected) return;
  const style = getComputedStyle(element);
  const names = ["text", "muted", "line", "card", "first", "second"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  const { traces, x, y, height = 300 } = describe(colours, element.clientWidth);
  const titlesIn = (most) => shortened([x.title ?? "", y.title ?? ""], most);
  const titles = { x: titlesIn(Math.max(32, Math.floor(element.clientWidth / 10)))[0], y: titlesIn(32)[1] };
  const axis = ({ title, ...rest }, name) => ({
    title: { text: literal(titles[name]), standoff: 10 },
    gridcolor: colours.line,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 4,
    exponentformat: isExtreme(traces, name, rest.type) ? "e" : "B",
    ...rest,
  });
  const layout = {
    height,
    width: element.clientWidth,
    xaxis: axis(x, "x"),
    yaxis: axis(y, "y"),
    margin: { t: 28, r: 8, b: 40, l: 48 },
    font: { family: style.fontFamily, size: 12, color: colours.muted },
    paper_bgcolor: colours.card,
    plot_bgcolor: colours.card,
    showlegend: traces.some((trace) => trace.name),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: {
      bgcolor: colours.card,
      bordercolor: colours.muted,
      font: { family: style.fontFamily, color: colours.text },
    },
    // On a touch screen, dragging has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  await Plotly.react(element, traces, layout, { displayModeBar: false, showTips: false });
}

/** A titled plot that follows its width and the colour scheme. `redraw` shows changed data. */
export function figure(title, describe, caption, size = "half") {
  const canvas = h("div.plot", { role: "img", ariaLabel: title });
  const redraw = () => plot(canvas, describe);
  let width;
  new ResizeObserver(() => {
    if (canvas.clientWidth && canvas.clientWidth !== width) redraw();
    width = canvas.clientWidth;
  }).observe(canvas);
  return h(`figure.${size}`, { redraw }, h("figcaption", h("h3", title), caption && h("p.muted", caption)), canvas);
}

const redrawAll = (parent) => parent.querySelectorAll("figure").forEach((each) => each.redraw());
darkScheme.addEventListener("change", () => redrawAll(document));

/** Loss and R² by epoch. The `scores` of a finished fit give the target's variance, and so a training R² too. */
export function trainingCurves(spec, history, scores) {
  const family = familyOf(spec);
  const variance = family.isGaussian && scores?.r2 < 1 && scores.r2 !== null ? scores.mse / (1 - scores.r2) : null;
  const lines = (colours, training, validation) =>
    [
      { name: "Training", y: training, line: { color: colours.first, width: 2 } },
      { name: "Held out", y: validation, line: { color: colours.second, width: 2, dash: "dash" } },
    ]
      .filter(({ y }) => y.some((value) => value !== null))
      .map((trace) => ({
        ...trace,
        x: [...history.epoch],
        y: [...trace.y],
        mode: trace.y.length > 30 ? "lines" : "lines+markers",
      }));
  const title = family.isGaussian ? "Epoch" : "Iteration";
  const x = () => ({ title, tickformat: ",d", ...(history.epoch.at(-1) < 8 && { dtick: 1 }) });

  const loss = (colours) => {
    // On a shorter logarithmic axis, Plotly sets its labels too close to be read.
    const positive = [...history.train_loss, ...history.validation_loss].filter((value) => value > 0);
    const least = positive.reduce((a, b) => Math.min(a, b), Infinity);
    const type = positive.some((value) => value > 100 * least) ? "log" : "linear";
    const traces = lines(colours, history.train_loss, history.validation_loss);
    return {
      traces,
      x: x(),
      y: { title: family.loss, type, nticks: 5, minorloglabels: "complete" },
      height: 260,
    };
  };
  const r2 = (colours) => {
    const training = variance ? history.train_loss.map((loss) => (loss === null ? null : 1 - loss / variance)) : [];
    const traces = lines(colours, training, history.validation_r2);
    // The first epochs can lie far below 0, and would flatten the rest.
    const isRising = traces.some(({ y }) => y.at(-1) > 0) && traces.some(({ y }) => y.some((value) => value < 0));
    return { traces, x: x(), y: { title: "R²", ...(isRising && { range: [-0.05, 1.05] }) }, height: 260 };
  };
  const hasR2 = variance || history.validation_r2.some((value) => value !== null);
  const curves = h("div.figures", figure("Loss", loss), hasR2 && figure("R²", r2));
  return Object.assign(curves, { redraw: () => redrawAll(curves) });
}
