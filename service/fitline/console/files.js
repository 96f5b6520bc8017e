// Choosing a file, and reading it again with the option that a remedy names.

import { button, field, form, numberInput, outcome, select } from "./controls.js";
import { fill, h } from "./dom.js";

const CHOICES = {
  decimal: [
    ["point", "1.5 is one and a half"],
    ["comma", "1,5 is one and a half"],
  ],
  date_order: [
    ["dmy", "Day first"],
    ["mdy", "Month first"],
    ["ymd", "Year first"],
  ],
  spellings: [
    ["merge", "Oslo and OSLO are one level"],
    ["keep", "Oslo and OSLO are two levels"],
  ],
};
const REPEATED = ["missing", "types"];

function optionFields() {
  const automatic = ["", "Automatic"];
  const text = (placeholder) => h("input", { placeholder });
  return {
    separator: field("Separator", text("Automatic"), "A character, or tab"),
    decimal: field("Decimal mark", select([automatic, ...CHOICES.decimal])),
    date_order: field("Date order", select([automatic, ...CHOICES.date_order])),
    first_year: field("First two-digit year", numberInput({ min: 1000, step: 1, placeholder: "Automatic" })),
    spellings: field("Spellings", select([automatic, ...CHOICES.spellings])),
    encoding: field("Encoding", text("Automatic"), "Such as windows-1250"),
    header_row: field("Header line", numberInput({ min: 0, step: 1, placeholder: "Automatic" }), "0 if there is none"),
    footer_rows: field("Footer rows", numberInput({ min: 0, step: 1, placeholder: "Automatic" })),
    sheet: field("Sheet", text("Automatic"), "Its name or position"),
    missing: field("Also missing", h("textarea", { rows: 1 }), "Such as -999; one a line"),
    types: field("Column types", h("textarea", { rows: 1 }), "As zip:category; one a line"),
  };
}

function labelOf(option, value) {
  const colon = value.lastIndexOf(":");
  const labels = {
    missing: `Read “${value}” as missing`,
    types: `Read ${value.slice(0, colon)} as a ${value.slice(colon + 1)}`,
    header_row: value === "0" ? "There are no column names" : `Line ${value} has the names`,
    footer_rows: value === "0" ? "Keep every row" : `Leave out the last ${value === "1" ? "row" : `${value} rows`}`,
  };
  return new Map(CHOICES[option]).get(value) ?? labels[option] ?? `Read with ${option} ${value}`;
}

/**
 * A drop zone, with the outcome of `read(file, query, isCurrent)` under it.
 * `waysOut(remedies)` turns each remedy that is a reading option into a button that reads the file again.
 */
export function fileReader(prompt, hint, read) {
  const fields = optionFields();
  const result = outcome();
  const input = h("input", { type: "file", onchange: () => choose(input.files[0]) });
  const caption = h("span", h("strong", prompt), h("small", hint));
  const zone = h("label.drop", input, caption);
  const settings = form(again, h("div.fields", Object.values(fields)), h("div.row", h("button", "Read again")));
  const options = h("details", { hidden: true }, h("summary", "Read the file differently"), settings);
  let file;

  function choose(chosen) {
    if (!chosen) return;
    file = chosen;
    // Otherwise the same file, mended and chosen again, would not count as a change.
    input.value = "";
    settings.reset();
    options.hidden = false;
    fill(caption, h("strong", file.name), h("small", "Drop or choose another file"));
    again();
  }

  function again() {
    const query = Object.entries(fields).flatMap(([option, { control }]) =>
      control.value
        .split("\n")
        .filter(Boolean)
        .map((value) => [option, value]),
    );
    if (file) result.run(`Reading ${file.name}…`, (isCurrent) => read(file, query, isCurrent), waysOut);
  }

  /** A remedy without a value leads to the option's field. */
  function offer({ parameter, value }) {
    const { control } = fields[parameter];
    if (!value) {
      return button(`Set the ${control.ariaLabel.toLowerCase()}…`, () => {
        options.open = true;
        control.focus();
      });
    }
    return button(labelOf(parameter, value), () => {
      control.value = REPEATED.includes(parameter) ? `${control.value}\n${value}`.trim() : value;
      input.focus({ preventScroll: true });
      again();
    });
  }

  function waysOut(remedies) {
    const usable = file ? remedies.filter(({ parameter }) => Object.hasOwn(fields, parameter)) : [];
    return usable.length > 0 && h("div.row", usable.map(offer));
  }

  function forget() {
    file = null;
    options.hidden = true;
    fill(caption, h("strong", prompt), h("small", hint));
  }

  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    choose(event.dataTransfer.files[0]);
  };
  return { zone, options, result, again, forget, waysOut };
}

// A file that misses a zone must not replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
