// Taking files, by a drop or from the browser's chooser.

import { h } from "../dom.js";

/** `onFiles` hears of all the files that came together. */
export function dropZone(prompt, hint, onFiles) {
  const input = h("input", { type: "file", multiple: true });
  const zone = h("label.drop", { onFiles }, input, h("span", h("strong", prompt), h("small", hint)));
  input.onchange = () => {
    const files = [...input.files];
    // Otherwise the same file, mended and chosen again, would not count as a change.
    input.value = "";
    if (files.length) onFiles(files);
  };
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = zone.ondrop = () => zone.classList.remove("over");
  return zone;
}

/** Opens the chooser, which only a click or a key may do. */
export function chooseFile(onFile) {
  const input = h("input", { type: "file", onchange: () => input.files[0] && onFile(input.files[0]) });
  input.click();
}

// A file that misses a zone goes to the one in its card, or else to the first. It must never replace the page.
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  const files = [...event.dataTransfer.files];
  if (!files.length) return;
  event.preventDefault();
  const zone = event.target.closest?.(".card")?.querySelector(".drop") ?? document.querySelector(".drop");
  zone?.scrollIntoView({ block: "nearest" });
  zone?.onFiles(files);
});
