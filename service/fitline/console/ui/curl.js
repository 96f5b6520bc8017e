// A call as a curl command for a POSIX shell.

import { key, urlOf } from "../api.js";
import { h } from "../dom.js";

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function command(call) {
  const { method, json, file, accept } = call;
  return [
    `curl ${method ? `-X ${method} ` : ""}${quote(urlOf(call))}`,
    key.get() && '-H "Authorization: Bearer $FITLINE_API_KEY"',
    accept && `-H ${quote(`Accept: ${accept}`)}`,
    json && `--json ${quote(JSON.stringify(json))}`,
    file && `--data-binary ${quote(`@./${file.name}`)}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

/** Folded away until it is asked for. `current` gives the call; `refresh` shows that it has changed. */
export function curlBox(current) {
  const text = h("code");
  const copy = h("button", { type: "button", ariaLive: "polite" }, "Copy");
  const refresh = () => {
    text.textContent = command(current());
    copy.textContent = "Copy";
  };
  copy.onclick = async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      copy.textContent = "Copied";
    } catch {
      // Over plain HTTP from another machine, browsers offer no clipboard.
      copy.textContent = "Press Ctrl+C";
    }
  };
  const box = h("details.curl", { refresh }, h("summary", "As curl"), h("div", h("pre", text), copy));
  refresh();
  return box;
}
