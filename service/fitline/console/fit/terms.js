// Columns, written as the terms and formulas of a request.

const isWord = (name) => /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) && !/^(and|or|not|in|true|false)$/i.test(name);
const inBackticks = (name) => `\`${name.replaceAll("`", "``")}\``;

/** A column within a shape such as `log(#)`. Backticks keep an odd name, or another column's name, from being misread. */
export function term(shape, name, columns) {
  if (shape === "#") return name;
  const around = (inner) => shape.split("#").join(inner);
  const isPlain = isWord(name) && !columns.some((column) => column.name === around(name));
  return around(isPlain ? name : inBackticks(name));
}

export function formulaOf({ target, features, intercept }, columns) {
  const written = (text) => (!isWord(text) && columns.some(({ name }) => name === text) ? inBackticks(text) : text);
  const terms = [...(intercept === false ? ["0"] : []), ...features.map(written)];
  return `${written(target)} ~ ${terms.join(" + ") || "1"}`;
}
