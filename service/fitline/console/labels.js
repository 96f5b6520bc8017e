// Text for Plotly, which reads markup in it, and neither wraps nor shortens it.

const isLetter = (sign) => /[\p{L}\p{M}\p{N}]/u.test(sign);
const graphemes = new Intl.Segmenter();
const lettersOf = (text) => Array.from(graphemes.segment(text), ({ segment }) => segment);

/** Plotly reads tags, entities, `%{templates}` and `$TeX$` in its labels. Text passed through this stays as it is. */
export const literal = (text) => text.replace(/[&<>%$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** Whole, in lines that a phone has room for. */
export const wrapped = (text) => (text.match(/.{1,36}(?:$|[\s_:,])|.{1,36}/gsu) ?? []).map(literal).join("<br>");

/** Each text in about `most` letters. Texts that differ stay different, however much they share. */
export function shortened(texts, most) {
  const different = [...new Set(texts)];
  const all = different.map(lettersOf);
  const cut = all.map((letters) => (letters.length > most ? abridged(letters, all, most) : letters.join("")));
  // Only texts such as "aaa…a" of two lengths are still alike.
  const unique = cut.map((text, at) => (cut.indexOf(text) === at ? text : `${text} (${at + 1})`));
  return texts.map((text) => unique[different.indexOf(text)]);
}

/** Keeps the letters nearest to its start, to its end, and to each place where it parts from one of the `others`. */
function abridged(letters, others, most) {
  const partings = others.map((other) => letters.findIndex((letter, at) => letter !== other[at]));
  const starts = [0, ...partings.filter((at) => at > 0).map((at) => wordStart(letters, at))];
  const distance = (at) =>
    partings.includes(at)
      ? -1
      : Math.min(2 * (letters.length - 1 - at), ...starts.filter((start) => start <= at).map((start) => at - start));
  const ranked = letters.map((_, at) => ({ at, far: distance(at) })).sort((a, b) => a.far - b.far);
  const kept = new Set(ranked.slice(0, most - 1).map(({ at }) => at));
  const isShown = (at) => kept.has(at) || (kept.has(at - 1) && kept.has(at + 1));
  return letters.map((letter, at) => (isShown(at) ? letter : isShown(at - 1) ? "…" : "")).join("");
}

/** Where the word around `at` starts, or a few letters back in a long one. */
function wordStart(letters, at) {
  let start = at;
  while (start > Math.max(0, at - 4) && isLetter(letters[start - 1])) start -= 1;
  return start;
}

/** Terms in one or two lines of about `most` letters. A level goes under its column. */
export function termLabels(terms, most) {
  const halves = terms.map((term) => {
    if (term.length <= most) return [term, ""];
    const breaks = [...term.matchAll(/(?=\[)|(?<=[\s_:])/g)].map(({ index }) => index).filter((at) => at > 0);
    const middle = breaks.toSorted((a, b) => Math.abs(2 * a - term.length) - Math.abs(2 * b - term.length))[0];
    const at = breaks.find((each) => term[each] === "[") ?? middle ?? term.length;
    return [term.slice(0, at), term.slice(at)];
  });
  const [above, below] = [0, 1].map((line) => shortened(halves.map((each) => each[line]), most));
  return above.map((first, at) => [first, below[at]].filter(Boolean).map(literal).join("<br>"));
}
