// Elements are built, never parsed from strings, so a user's text can only ever be text.

/** `h("td.numeric#total", {title: "…"}, ...children)`. The properties are optional; false and null children are skipped. */
export function h(selector, ...rest) {
  const [tag, ...marks] = selector.split(/(?=[.#])/);
  const element = document.createElement(tag);
  for (const mark of marks) {
    if (mark[0] === "#") element.id = mark.slice(1);
    else element.classList.add(mark.slice(1));
  }
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  return Object.assign(fill(element, ...rest), properties);
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...shown.flatMap((child) => (typeof child === "string" ? breakable(child) : child)));
  return element;
}

const LONG_WORD = /\S{13}/;
const WITHIN_NAME = /(?<=_)|(?<=\S)(?=\[)|(?<=[:/])(?=\p{L})|(?<=\p{Ll})(?=\p{Lu})/u;

/** Text that wraps between the words of a name, where a browser would take `a_longName[level]` for one. */
function breakable(text) {
  if (!LONG_WORD.test(text)) return text;
  return text.split(WITHIN_NAME).flatMap((part, at) => (at ? [document.createElement("wbr"), part] : part));
}

/** A table that scrolls by itself, by keyboard too. `headings` are `th` elements, and `rows` are `tr` elements. */
export function table(label, headings, rows) {
  const content = h("table", h("thead", h("tr", headings)), h("tbody", rows));
  return h("div.scroll", { role: "region", ariaLabel: label, tabIndex: 0 }, content);
}
