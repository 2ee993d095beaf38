// Decides what one word of a search means, and makes it a condition (see filter.js).
// A label is a name that a cell has or lacks as a whole: its status, a value of an axis, its runner, and so on.
// The key is the kind of label, as in `status:crashed` or `dtype:float16`. Any other word is looked for as text.

// These keys have long values, so a part of one is enough: `hardware:a100`.
const TEXT_KEYS = ["hardware", "model", "version", "text"];
const searchKeys = new Set(["status", "runner", "matrix", "workload", "mark", ...TEXT_KEYS]);

// Maps each spelling, in lower case, to its labels. `term` is the label's index in `data.terms`.
const labelsBySpelling = new Map();
function addLabel(key, value, term) {
  const spellings = key === "status" ? ["_", " ", "-"].map((joint) => value.replace(/[_ ]/g, joint)) : [value.toLowerCase()];
  searchKeys.add(key);
  for (const spelling of spellings) {
    if (!labelsBySpelling.has(spelling)) labelsBySpelling.set(spelling, []);
    labelsBySpelling.get(spelling).push({ key, term });
  }
}

// A status that no cell has must find nothing, and not the messages that mention it.
for (const status of [...Object.keys(data.words), "failed", "regressions", "changed"]) addLabel("status", status);
data.terms.forEach(([kind, value], term) => {
  const [, key, label] = kind === "axis" ? value.match(/^([^=]*)=(.*)$/s) : [null, kind, value];
  if (kind !== "text" && kind !== "cause") addLabel(key.toLowerCase(), label, term);
});

// Without a key, a status or a device comes first, because a runner or a matrix is often named after one.
function labelsOf(key, text) {
  const labels = labelsBySpelling.get(text.toLowerCase()) ?? [];
  const withKey = (wanted) => labels.filter((label) => label.key === wanted);
  return key ? withKey(key) : ([withKey("status"), withKey("device")].find(({ length }) => length) ?? labels);
}

// These test an edge, which is the place where a match starts or ends. An edge is written as the two characters
// before that place, a |, and the two characters after it.
const withinName = (edge) => /[\p{L}\p{N}_]\|[\p{L}\p{N}_]|\d\.\|\d|\d\|\.\d/u.test(edge);
const withinWord = (edge) => /[\p{L}\p{N}]\|[\p{L}\p{N}]/u.test(edge) && !/\p{Ll}\|\p{Lu}/u.test(edge);
const withinNumber = (edge) => /\d\|\.?\d/.test(edge);
const nowhere = () => false;
const asPattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// Returns a function that tests whether a text has the word, at edges that `badStart` and `badEnd` do not reject.
function finder(word, badStart, badEnd) {
  const pattern = new RegExp(asPattern(word), "gi");
  const edge = (text, at) => `${text.slice(Math.max(0, at - 2), at)}|${text.slice(at, at + 2)}`;
  return (text) => {
    pattern.lastIndex = 0;
    for (let found; (found = pattern.exec(text)); pattern.lastIndex = found.index + 1) {
      if (!badStart(edge(text, found.index)) && !badEnd(edge(text, pattern.lastIndex))) return true;
    }
    return false;
  };
}

// Returns a function that tests whether a cell has the text. It uses the strictest finder that matches any cell.
function textTest(key, text, quoted) {
  // `a10` matches `a100` only if no cell has `a10`. The reader is probably still typing then.
  const finders = quoted ? [finder(text, withinName, withinName)] : [finder(text, withinWord, withinNumber), finder(text, withinWord, nowhere)];
  for (const finds of finders) {
    const inTerms = data.terms.map(([kind, value]) => (key ? kind === key : kind !== "cause") && finds(value));
    if (inTerms.includes(true)) return (cell) => cell.terms.some((term) => inTerms[term]);
    if (!key && cells.some((cell) => finds(cell.id))) return (cell) => finds(cell.id);
  }
  return nowhere;
}

// `key` is empty for a word that was typed without one.
function wordCondition(key, text, quoted) {
  const labels = labelsOf(key, text);
  const keys = key ? [key] : [...new Set(labels.map((label) => label.key))];
  const name = keys.length ? `${keys.join("/")}:${text.includes(" ") ? `"${text}"` : text}` : `“${text}”`;
  if (!labels.length && (!key || TEXT_KEYS.includes(key))) return { name, holds: textTest(key, text, quoted) };
  const terms = new Set(labels.map(({ term }) => term));
  return { name, holds: (cell) => cell.terms.some((term) => terms.has(term)) };
}
