// Questions that need an answer before anything else is done.

import { h } from "../dom.js";
import { button } from "./controls.js";

/** Shows a modal dialog. `closed` gives the value that `close` was called with, which Escape leaves empty. */
export function dialog(title, ...children) {
  const element = h("dialog", { ariaLabel: title }, h("div.stack", h("h2", title), children));
  const closed = new Promise((resolve) => (element.onclose = () => resolve(element.returnValue)));
  closed.then(() => element.remove());
  document.body.append(element);
  element.showModal();
  return { closed, close: (answer = "") => element.close(answer) };
}

/** Whether the user agrees. The keyboard starts on Cancel. */
export async function confirmed(question, consequence, verb) {
  const agree = h("button.danger", { onclick: () => asked.close("yes") }, verb);
  const asked = dialog(
    question,
    h("p", consequence),
    h(
      "div.row.end",
      button("Cancel", () => asked.close()),
      agree,
    ),
  );
  return (await asked.closed) === "yes";
}
