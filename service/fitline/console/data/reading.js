// The options with which a file is read: as buttons for remedies, and as a form. A query holds [option, value] pairs.

import { h } from "../dom.js";
import { field, form, select } from "../ui/controls.js";
import { numberInput } from "../ui/numbers.js";

const lines = () => h("textarea", { rows: 1 });
const text = () => h("input", { placeholder: "Automatic" });
const whole = (least) => () => numberInput({ least, whole: true, placeholder: "Automatic" });
const oneOf = (choices) => ({
  control: () => select([["", "Automatic"], ...Object.entries(choices)]),
  says: (value) => choices[value],
});

// `says(value)` labels the button that gives the option that value.
const OPTIONS = {
  sheet: { label: "Sheet", control: text, says: (name) => `Read the sheet ${name}` },
  separator: { label: "Separator", hint: "A character, or tab", control: text, says: (mark) => `Separate by ${mark}` },
  decimal: { label: "Decimal mark", ...oneOf({ point: "1.5 is one and a half", comma: "1,5 is one and a half" }) },
  date_order: { label: "Date order", ...oneOf({ dmy: "Day first", mdy: "Month first", ymd: "Year first" }) },
  first_year: { label: "First two-digit year", control: whole(1000), says: (year) => `Start years at ${year}` },
  spellings: { label: "Spellings", ...oneOf({ merge: "Merge spellings", keep: "Keep spellings apart" }) },
  encoding: { label: "Encoding", hint: "Such as windows-1250", control: text, says: (name) => `Read as ${name}` },
  header_row: {
    label: "Header line",
    hint: "0 if there is none",
    control: whole(0),
    says: (line) => (line === "0" ? "There are no column names" : `Line ${line} has the names`),
  },
  footer_rows: {
    label: "Footer rows",
    control: whole(0),
    says: (n) => (n === "0" ? "Keep every row" : `Leave out the last ${n === "1" ? "row" : `${n} rows`}`),
  },
  missing: {
    label: "Also missing",
    hint: "Such as -999; one a line",
    control: lines,
    repeats: true,
    says: (marker) => `Read ${marker} as missing`,
  },
  types: {
    label: "Column types",
    hint: "As zip:category; one a line",
    control: lines,
    repeats: true,
    says: (entry) => `Read ${entry.replace(/:(\w+)$/, " as a $1")}`,
  },
};

// The service gives marks as they are. These have names in the form.
const NAMED_MARKS = { decimal: { ".": "point", ",": "comma" }, separator: { "\t": "tab", " ": "space" } };

/** The query that a dataset was read with. One from an earlier version has no `options`, but shows two of them. */
export function queryOf({ reading, columns }) {
  const options = reading?.options ?? {
    sheet: reading?.sheet === reading?.sheets?.[0] ? null : reading.sheet,
    missing: [...new Set(columns.flatMap((column) => column.format?.missing ?? []))],
  };
  return Object.entries(options).flatMap(([option, values]) =>
    [values ?? []].flat().map((value) => [option, NAMED_MARKS[option]?.[value] ?? String(value)]),
  );
}

/**
 * The ways to read again a file that was read with `query`: an `offer` for messages, and a folded `form`.
 * Either calls `readAgain` with the new query. `format` and `sheets` are the file's, where they are known.
 */
export function readingOptions(query, readAgain, { format = "xlsx", sheets } = {}) {
  const valuesOf = (option) => query.filter(([name]) => name === option).map(([, value]) => value);
  const suitable = Object.entries(OPTIONS).filter(([option]) => option !== "sheet" || format === "xlsx");
  const fields = suitable.map(([option, { label, hint, control: make }]) => {
    const control =
      option === "sheet" && sheets ? select([["", "Automatic"], ...sheets.map((name) => [name, name])]) : make();
    control.value = valuesOf(option).join("\n");
    return { option, control, element: field(label, control, hint) };
  });
  const typed = () =>
    fields.flatMap(({ option, control }) =>
      control.value
        .split("\n")
        .filter(Boolean)
        .map((value) => [option, value]),
    );
  const settings = form(
    () => readAgain(typed()),
    h(
      "div.fields",
      fields.map(({ element }) => element),
    ),
    h("div.row", h("button", "Read again")),
  );
  const folded = h("details", h("summary", "Read the file differently"), settings);

  function offer(remedy) {
    const { parameter, value } = remedy ?? {};
    const option = OPTIONS[parameter];
    if (!option) return null;
    if (value) {
      const others = query.filter(([name, old]) => name !== parameter || (option.repeats && old !== value));
      return { label: option.says(value), act: () => readAgain([...others, [parameter, value]]) };
    }
    const act = () => {
      folded.open = true;
      fields.find((each) => each.option === parameter).control.focus();
    };
    return { label: `Set the ${option.label.toLowerCase()}…`, act };
  }

  return { offer, form: folded };
}
