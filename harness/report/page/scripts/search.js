// Turns the text of the search box into conditions (see filter.js).
// A cell must match every word, from the start of a word: `float16` does not match `bfloat16`.
// A phrase in quotes must match whole, and so must a word that is a label, such as an axis value or a status.
// Labels of one kind that are separated by commas are alternatives.

// Maps each label, in lower case, to its kinds: the name of an axis, `status`, `runner` and so on.
const labelKinds = new Map();
for (const [kind, value] of data.terms.filter(([kind]) => kind !== "text" && kind !== "cause")) {
  const [, axis, label] = kind === "axis" ? value.match(/^([^=]*)=(.*)$/s) : [];
  for (const spelling of axis ? [value, label] : [value]) {
    const key = spelling.toLowerCase();
    labelKinds.set(key, (labelKinds.get(key) ?? new Set()).add(axis ?? kind));
  }
}

// Any kind of quotation mark, but not an apostrophe within a word.
const QUOTES = /[“”„«»]|(?<![\p{L}\p{N}])['‘’`]|['‘’`](?![\p{L}\p{N}])/gu;
const OUTER_PUNCTUATION = /^[^\p{L}\p{N}]+|[^\p{L}\p{N}]+$/gu;

function* wordsOf(search) {
  let afterComma = false;
  for (const [token, phrase, closed] of search.replace(QUOTES, '"').matchAll(/"([^"]*)("?)|,|[^\s",]+/g)) {
    const text = (phrase?.trim().replace(/\s+/g, " ") ?? token.replace(OUTER_PUNCTUATION, "")).toLowerCase();
    if (token === "," || token === "or") afterComma = true;
    else if (text && token !== "and") {
      yield { text, afterComma, quoted: Boolean(closed), kinds: [...(labelKinds.get(text) ?? [])] };
      afterComma = false;
    }
  }
}

// Splits the search into lists of words. A cell must match one word of each list.
function alternativesOf(search) {
  const lists = [];
  for (const word of wordsOf(search)) {
    const last = lists.at(-1);
    if (word.afterComma && last?.[0].kinds.some((kind) => word.kinds.includes(kind))) last.push(word);
    else lists.push([word]);
  }
  return lists;
}

// These test an edge, which is the place where a match starts or ends. An edge is written as the two characters
// before that place, a |, and the two characters after it.
const withinName = (edge) => /[\p{L}\p{N}_]\|[\p{L}\p{N}_]|\d\.\|\d|\d\|\.\d/u.test(edge);
const withinWord = (edge) => /[\p{L}\p{N}]\|[\p{L}\p{N}]/u.test(edge) && !/\p{Ll}\|\p{Lu}/u.test(edge);
const withinNumber = (edge) => /\d\|\.?\d/.test(edge);
const nowhere = () => false;

// Returns a function that tests whether a text has the word, at edges that `badStart` and `badEnd` do not reject.
function finder(word, badStart, badEnd) {
  const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const edge = (text, at) => `${text.slice(Math.max(0, at - 2), at)}|${text.slice(at, at + 2)}`;
  return (text) => {
    pattern.lastIndex = 0;
    for (let found; (found = pattern.exec(text)); pattern.lastIndex = found.index + 1) {
      if (!badStart(edge(text, found.index)) && !badEnd(edge(text, pattern.lastIndex))) return true;
    }
    return false;
  };
}

// Returns a function that tests whether a cell has the word. It uses the strictest finder that matches any cell.
function wordTest({ text, quoted, kinds }) {
  const whole = quoted || kinds.length;
  // `a10` matches `a100` only if no cell has `a10`. The reader is probably still typing then.
  const finders = whole ? [finder(text, withinName, withinName)] : [finder(text, withinWord, withinNumber), finder(text, withinWord, nowhere)];
  for (const finds of finders) {
    const inTerms = data.terms.map(([kind, value]) => kind !== "cause" && finds(value));
    if (inTerms.includes(true)) return (cell) => cell.terms.some((term) => inTerms[term]);
    if (cells.some((cell) => finds(cell.id))) return (cell) => finds(cell.id);
  }
  return nowhere;
}

function searchConditions(search) {
  return alternativesOf(search).map((words) => {
    const tests = words.map(wordTest);
    return { name: words.map(({ text }) => `“${text}”`).join(" or "), holds: (cell) => tests.some((test) => test(cell)) };
  });
}
