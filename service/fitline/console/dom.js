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
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** A table that scrolls by itself, by keyboard too. `headings` are `th` elements, and `rows` are `tr` elements. */
export function table(label, headings, rows) {
  const content = h("table", h("thead", h("tr", headings)), h("tbody", rows));
  return h("div.scroll", { role: "region", ariaLabel: label, tabIndex: 0 }, content);
}

/** A remedy as the service's messages spell it: `?missing=no%20value`. */
function spelt({ parameter, value }) {
  const escaped = (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  const quoted = encodeURIComponent(value ?? "").replace(/[!'()*]/g, escaped);
  return `?${parameter}=${quoted.replaceAll("%3A", ":")}`;
}

/** One of the service's messages, with each of its remedies set as code. */
export function sentence(message, remedies = []) {
  let parts = [message];
  // The longest first, since `?encoding=` starts `?encoding=utf-8`.
  for (const code of remedies.map(spelt).sort((a, b) => b.length - a.length)) {
    const marked = (text) => text.split(code).flatMap((plain, at) => (at ? [h("code", code), plain] : plain));
    parts = parts.flatMap((part) => (typeof part === "string" ? marked(part) : part));
  }
  return h("p", parts);
}
